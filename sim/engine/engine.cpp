#include "sim/engine/engine.h"

#include <algorithm>
#include <functional>
#include <queue>
#include <utility>
#include <vector>

namespace pipevet {
namespace {

class Engine {
 public:
  Engine(const Program& program, const Matching& matching, const Graph& graph, const Costs& costs)
      : program_(program), matching_(matching), graph_(graph), costs_(costs) {
    timeline_.spans.resize(graph.size());
    timeline_.causes.resize(graph.size());
  }

  Timeline run() && {
    for (const Id node : graph_.all_successors()) ++unmet(node);
    for (const Id node : ids(graph_.size())) {
      if (unmet(node) == 0) start(node, none);
    }
    while (!instant_.empty() || !running_.empty()) finish(take_next());

    timeline_.makespan = now_;
    timeline_.complete = finished_ == graph_.size();
    for (const Id launch : ids(count(program_.launches))) {
      timeline_.spans[program_.launches[launch].step].end = timeline_.spans[graph_.end_of(launch)].end;
    }
    return std::move(timeline_);
  }

 private:
  using Event = std::pair<double, Id>;

  /// The predecessors that have not ended. A node needs that until it starts and its cause only
  /// afterwards, so the two share a slot.
  Id& unmet(Id node) { return timeline_.causes[node]; }

  double duration(Id node) const {
    if (graph_.is_step(node)) return is_work(program_.steps[node].op) ? costs_.step(program_, node) : 0;
    if (graph_.is_transfer(node)) {
      return costs_.transfer(program_, matching_.transfers[graph_.transfer_at(node)]);
    }
    if (graph_.is_meeting(node)) {
      return costs_.collective(program_, matching_.meetings[graph_.meeting_at(node)]);
    }
    return 0;
  }

  void start(Id node, Id cause) {
    // Time order hops between ranks, and so between more places in memory than the processor follows
    // by itself. Within a rank it moves forwards.
    const Id ahead = std::min(node + 12, graph_.size() - 1);
    __builtin_prefetch(&timeline_.spans[ahead], 1);
    __builtin_prefetch(&timeline_.causes[ahead], 1);
    graph_.prefetch(ahead);
    if (graph_.is_step(ahead)) __builtin_prefetch(&program_.steps[ahead]);
    if (graph_.is_transfer(ahead)) __builtin_prefetch(&matching_.transfers[graph_.transfer_at(ahead)]);
    const double end = now_ + duration(node);
    timeline_.spans[node] = {now_, end};
    timeline_.causes[node] = cause;
    if (end == now_) {
      instant_.push_back(node);
    } else {
      running_.emplace(end, node);
    }
  }

  Id take_next() {
    Id node = none;
    if (instant_.empty()) {
      std::tie(now_, node) = running_.top();
      running_.pop();
    } else {
      node = instant_.back();
      instant_.pop_back();
    }
    return node;
  }

  void finish(Id ended) {
    ++finished_;
    timeline_.last = ended;
    for (const Id node : graph_.successors(ended)) {
      if (--unmet(node) == 0) start(node, ended);
    }
  }

  const Program& program_;
  const Matching& matching_;
  const Graph& graph_;
  const Costs& costs_;
  Timeline timeline_;
  double now_ = 0;
  Id finished_ = 0;
  std::vector<Id> instant_;  ///< Most nodes take no time, and these bypass the heap.
  std::priority_queue<Event, std::vector<Event>, std::greater<>> running_;
};

}  // namespace

Timeline simulate(const Program& program, const Matching& matching, const Graph& graph, const Costs& costs) {
  return Engine(program, matching, graph, costs).run();
}

}  // namespace pipevet
