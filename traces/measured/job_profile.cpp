// Reads a PyTorch profile that has no labels, such as Megatron's. Its sends and receives are lined up with
// those of the job's program, which then says which passes ran between them. Autograd's events tell the
// forward there from the backward.

#include <fmt/core.h>

#include <algorithm>
#include <span>
#include <utility>

#include "schedules/base/text.h"
#include "traces/measured/events.h"

namespace pipevet::measured {
namespace {

/// The stretches of a profile in which the host did one kind of work, in the order of time.
using Spans = std::vector<Span>;

bool is_send_call(const Event* call) { return call->name == "c10d::send"; }

/// The profile's sends and receives, without those of a ring of context-parallel ranks.
std::vector<const Event*> pipeline_calls(const Events& events) {
  std::vector<const Event*> calls;
  for (const Event& event : events.operators) {
    if (is_send_call(&event) || event.name == "c10d::recv_") calls.push_back(&event);
    const bool of_ring = event.group.find("CONTEXT") != std::string::npos || event.group == "mesh_cp";
    if (of_ring && !calls.empty() && event.span.start <= calls.back()->span.end) calls.pop_back();
  }
  return calls;
}

/// When the host ran the operators of forwards, and those of backwards. Operators share a number until one of
/// them adds a node to the graph, so the last with each number is part of a forward.
std::pair<Spans, Spans> autograd_work(const Events& events) {
  std::map<std::int64_t, Span> numbered;
  Spans backwards;
  for (const Event& event : events.operators) {
    if (!backwards.empty() && event.span.start < backwards.back().end) continue;
    if (event.name.starts_with("autograd::engine::evaluate_function")) {
      backwards.push_back(event.span);
    } else if (event.sequence >= 0) {
      numbered[event.sequence] = event.span;
    }
  }
  Spans forwards(std::views::values(numbered).begin(), std::views::values(numbered).end());
  std::ranges::sort(forwards, {}, &Span::start);
  return {forwards, backwards};
}

/// From the first to the last of the spans that start in the window.
Span hull_in(const Spans& spans, Span window) {
  Span hull{never, -never};
  for (auto span = std::ranges::lower_bound(spans, window.start, {}, &Span::start);
       span != spans.end() && span->start < window.end; ++span) {
    hull = {std::min(hull.start, span->start), std::max(hull.end, span->end)};
  }
  return hull;
}

/// A profile lists the rank's pipeline. Failing that, pipeline ranks are the outermost axis of the mesh.
Id pipeline_rank_of(const Events& events, const Job& job) {
  if (events.rank == none) throw InvalidInput("this profile does not say which rank it is of", events.file);
  if (events.rank >= job.gpus) {
    throw InvalidInput(
        fmt::format("this profile is of rank {}, and the job has {}", events.rank, plural(job.gpus, "GPU")),
        events.file);
  }
  for (const auto& [description, ranks] : events.groups) {
    const auto own = std::ranges::find(ranks, events.rank);
    const bool is_pipeline = description == "PIPELINE_MODEL_PARALLEL_GROUP" || description == "mesh_pp";
    if (is_pipeline && own != ranks.end() && ranks.size() == job.pp)
      return static_cast<Id>(own - ranks.begin());
  }
  return events.rank / job.mesh.width();
}

class LineUp {
 public:
  LineUp(const Events& events, const Program& program, Id rank)
      : events_(events), program_(program), rank_(program.ranks[rank]), calls_(pipeline_calls(events)) {
    std::tie(forwards_, backwards_) = autograd_work(events);
    for (const Id launch : rank_.launches) messages_ += program.launches[launch].size;
    for (const Id step : rank_.steps) {
      for (const Id pass : program.passes_of(step)) name_messages(program.passes[pass]);
    }
  }

  /// Fills in the cells of the profile's last training step.
  void fill(RankRecording& recording) {
    if (calls_.empty() || messages_ == 0 || calls_.size() % messages_ != 0) {
      refuse(fmt::format("it has {} sends and receives, and the rank has {} in each step", calls_.size(),
                         messages_));
    }
    next_ = calls_.size() - messages_;
    std::vector<Id> passes;
    for (const Id step : rank_.steps) {
      if (is_pass(program_.steps[step].op)) passes.push_back(step);
      if (program_.steps[step].op != Op::p2p) continue;
      add_cells(std::exchange(passes, {}), recording);
      take_calls(step, count(recording.cells));
    }
    add_cells(passes, recording);
    time_by_kernels(events_, recording);
    // A call takes effect once the passes before it have run, which on a GPU is later.
    for (const auto& [name, time, cells_before] : posts_) {
      recording.posts[name] =
          std::max(time, cells_before == 0 ? time : recording.cells[cells_before - 1].span.end);
    }
  }

 private:
  struct Post {
    std::string name;
    double time;
    Id cells_before;
  };

  [[noreturn]] void refuse(std::string_view why) const {
    throw InvalidInput(fmt::format("this profile is not of whole training steps of this job: {}", why),
                       events_.file);
  }

  std::string cell_name(Id step) const {
    const auto name = [&](Id pass) { return to_string(Action::of(program_.passes[pass])); };
    const Id first = program_.steps[step].arg;
    return program_.steps[step].op == Op::FB ? fmt::format("({};{})OVERLAP_F_B", name(first), name(first + 1))
                                             : name(first);
  }

  /// The passes that run before the next call. Several of one kind share their time equally.
  void add_cells(const std::vector<Id>& steps, RankRecording& recording) const {
    const Span window{next_ == 0 ? -never : calls_[next_ - 1]->span.end,
                      next_ == calls_.size() ? never : calls_[next_]->span.start};
    const auto op_of = [&](Id step) { return program_.steps[step].op; };
    const auto is_forward = [&](Id step) { return op_of(step) == Op::F; };
    for (const Id i : ids(count(steps))) {
      const bool forward = is_forward(steps[i]);
      Span all = hull_in(forward ? forwards_ : backwards_, window);
      if (all.start == never) {
        refuse(fmt::format("no {} runs where the job has {}", forward ? "forward" : "backward",
                           cell_name(steps[i])));
      }
      if (op_of(steps[i]) == Op::FB) {
        const Span other = hull_in(forwards_, window);
        all = {std::min(all.start, other.start), std::max(all.end, other.end)};
      }
      const auto alike = [&](std::span<const Id> some) {
        return static_cast<double>(std::ranges::count(some, forward, is_forward));
      };
      const double each = all.length() / alike(steps);
      const double start = all.start + (each * alike(std::span(steps).first(i)));
      const double ready = recording.cells.empty() ? start : std::min(recording.cells.back().span.end, start);
      recording.cells.push_back({cell_name(steps[i]), {start, start + each}, ready});
    }
  }

  void name_messages(const Pass& pass) {
    const bool forward = pass.kind == Op::F;
    const auto name = [&](Action::Kind kind) { return to_string(Action::of(kind, pass.stage, pass.mb)); };
    names_[{false, pass.in}] = name(forward ? Action::RECV_F : Action::RECV_B);
    names_[{true, pass.out}] = name(forward ? Action::SEND_F : Action::SEND_B);
  }

  /// The calls of one batch may come in any order.
  void take_calls(Id step, Id cells_before) {
    const Launch& launch = program_.launch_of(step);
    const auto calls = std::span(calls_).subspan(next_, launch.size);
    auto sends = std::ranges::count_if(calls, is_send_call);
    for (const Id row : ids(launch.row, launch.row + launch.size)) {
      const Message& message = program_.messages[row];
      sends -= message.send ? 1 : 0;
      posts_.push_back({names_[{message.send, message.buffer}], calls.back()->span.end, cells_before});
    }
    if (sends != 0) {
      refuse(fmt::format("its call {} is a {}, and the job's is not", (next_ % messages_) + 1,
                         sends > 0 ? "send" : "receive"));
    }
    next_ += launch.size;
  }

  const Events& events_;
  const Program& program_;
  const Program::Rank& rank_;
  std::vector<const Event*> calls_;
  Spans forwards_;
  Spans backwards_;
  std::size_t messages_ = 0;  ///< The rank's sends and receives in one training step.
  std::size_t next_ = 0;      ///< The first of `calls_` that is not lined up yet.
  std::vector<Post> posts_;
  /// The name of the cell for a message, by whether it is a send and by its buffer.
  std::map<std::pair<bool, Id>, std::string> names_;
};

}  // namespace

/// Ranks that exchange tokens or halves of a product in every layer count as one replica.
RankRecording rank_of_job_profile(const Events& events, const Job& job, const Program& program) {
  const Id pipeline_rank = pipeline_rank_of(events, job);
  const Mesh& mesh = job.mesh;
  RankRecording rank{.rank = events.rank,
                     .file = events.file,
                     .replica = events.rank % mesh.width() / std::max(mesh.tp * mesh.cp, mesh.ep * mesh.etp)};
  LineUp(events, program, pipeline_rank).fill(rank);
  return rank;
}

}  // namespace pipevet::measured
