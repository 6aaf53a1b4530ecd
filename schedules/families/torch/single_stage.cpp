// ScheduleGPipe and Schedule1F1B, as their step loops run. The order that Schedule1F1B reports is another.

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "schedules/families/stage_per_rank.h"
#include "schedules/families/torch/torch.h"

namespace pipevet::torch {
namespace {

/// The moves of one stage. Where it has no such neighbour, buffers and launches are `none`.
class Stage {
 public:
  Stage(Builder& builder, Id stage, const Request& request)
      : builder_(builder), stage_(stage), stages_(request.pp), batched_(request.releases.batches_p2p()) {}

  Id index() const { return stage_; }

  /// Runs an F or a B, and returns its result.
  Id run(Op kind, Id mb, Id in) {
    const Id out = buffer_for(target(kind));
    builder_.pass({kind, stage_, mb, in, out});
    return out;
  }

  /// Posts the result of such a pass, and returns the launch.
  Id send(Op kind, Id out) { return out == none ? none : launch({true, out, target(kind)}); }

  /// Waits for the input of such a pass, and returns it. A result for the same peer goes in one batch with
  /// it.
  Id receive(Op kind, Id out = none) {
    const Id peer = target(kind == Op::F ? Op::B : Op::F);
    const Id in = buffer_for(peer);
    const std::array messages{Message{true, out, peer}, Message{false, in, peer}};
    if (in != none) wait(out == none ? launch(messages[1]) : builder_.p2p(0, true, messages));
    return in;
  }

  void wait(Id launch) {
    if (launch != none) builder_.step(Op::wait, launch);
  }

 private:
  Id launch(const Message& message) { return builder_.p2p(0, batched_, {&message, 1}); }
  Id target(Op kind) const { return kind == Op::F ? stage_ + 1 : stage_ - 1; }
  Id buffer_for(Id peer) { return peer < stages_ ? builder_.new_buffer() : none; }

  Builder& builder_;
  Id stage_;
  Id stages_;
  bool batched_;  ///< Whether a single send or receive is a batch too.
};

template <class Loop>
Program each_stage(const Request& request, Loop loop) {
  return stage_per_rank(request, "pp", [&](Builder& builder, Id stage) {
    loop(Stage(builder, stage, request), request.microbatches);
  });
}

}  // namespace

Program gpipe(const Request& request) {
  return each_stage(request, [](Stage stage, Id m) {
    for (const Op kind : {Op::F, Op::B}) {
      std::vector<Id> sends;
      for (const Id mb : ids(m)) sends.push_back(stage.send(kind, stage.run(kind, mb, stage.receive(kind))));
      for (const Id send : sends) stage.wait(send);
    }
  });
}

Program one_f_one_b(const Request& request) {
  return each_stage(request, [&](Stage stage, Id m) {
    const Id warmup = request.pp - stage.index();
    Id out = none;
    Id sending = none;
    for (const Id mb : ids(warmup)) {
      sending = stage.send(Op::F, out);
      out = stage.run(Op::F, mb, stage.receive(Op::F));
      stage.wait(sending);
    }

    out = stage.run(Op::B, 0, stage.receive(Op::B, out));
    for (const Id mb : ids(warmup, m)) {
      out = stage.run(Op::F, mb, stage.receive(Op::F, out));
      out = stage.run(Op::B, mb - warmup + 1, stage.receive(Op::B, out));
    }

    for (const Id mb : ids(m - warmup + 1, m)) {
      sending = stage.send(Op::B, out);
      out = stage.run(Op::B, mb, stage.receive(Op::B));
      stage.wait(sending);
    }
    stage.wait(stage.send(Op::B, out));
  });
}

std::vector<Refusal> one_f_one_b_refusals(const Request& request) {
  if (request.microbatches >= request.pp) return {};
  return {{fmt::format(
               "PyTorch's Schedule1F1B needs at least as many microbatches as ranks, and {} is less than {}",
               request.microbatches, request.pp),
           {{"microbatches", std::to_string(request.pp)}, {"schedule", "torch-gpipe"}}}};
}

}  // namespace pipevet::torch
