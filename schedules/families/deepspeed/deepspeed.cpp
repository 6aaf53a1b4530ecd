#include "schedules/families/deepspeed/deepspeed.h"

#include <utility>

#include "schedules/families/stage_per_rank.h"

namespace pipevet::deepspeed {
namespace {

/// A stage has slots for forwards and for backwards by turns. Each slot talks to one neighbour: it sends the
/// result of the slot before, and receives its own input.
void write_stage(Builder& builder, Id stage, Id stages, Id microbatches) {
  Id result = none;
  const auto send = [&](Id peer) {
    if (result != none) builder.step(Op::wait, builder.p2p(0, {true, std::exchange(result, none), peer}));
  };
  const auto receive = [&](Id peer, Id mb) {
    if (peer >= stages || mb >= microbatches) return none;
    const Id input = builder.new_buffer();
    builder.step(Op::wait, builder.p2p(0, {false, input, peer}));
    return input;
  };
  const auto run = [&](Op kind, Id mb, Id input, Id reader) {
    if (mb >= microbatches) return;
    result = reader < stages ? builder.new_buffer() : none;
    builder.pass({kind, stage, mb, input, result});
  };

  const Id warmup = stages - stage - 1;
  for (const Id mb : ids(microbatches + warmup + 1)) {
    send(stage - 1);
    run(Op::F, mb, receive(stage - 1, mb), stage + 1);

    const Id backward = mb >= warmup ? mb - warmup : none;
    const Id gradient = receive(stage + 1, backward);
    send(stage + 1);
    run(Op::B, backward, gradient, stage - 1);
  }
}

}  // namespace

Program train_schedule(const Request& request) {
  return stage_per_rank(request, "world", [&](Builder& builder, Id stage) {
    write_stage(builder, stage, request.pp, request.microbatches);
  });
}

}  // namespace pipevet::deepspeed
