#include "sim/graph/graph.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

namespace pipevet {

/// The meaning of a program, as calls of `emit(before, after)`. A run emits the same edges each time,
/// so the graph can count them first and store them second, with no list in between.
template <class Emit>
class EdgeRules {
 public:
  EdgeRules(Graph& graph, const Program& program, const Matching& matching, const Runtime& runtime, Emit emit)
      : graph_(graph),
        program_(program),
        matching_(matching),
        runtime_(runtime),
        emit_(emit),
        joins_(graph.first_join_),
        stream_tail_(program.streams.size()),
        queue_tail_(matching.queues.size(), none) {}

  void run() {
    for (const Program::Rank& rank : program_.ranks) {
      std::ranges::fill(stream_tail_, none);
      busy_queues_.clear();
      for (const Id step : rank.steps) add_step(step);
    }
    for (const Id id : ids(count(matching_.transfers)))
      add_transfer(matching_.transfers[id], graph_.transfer_node(id));
    for (const Id id : ids(count(matching_.meetings))) {
      if (!matching_.meetings[id].complete) edge(graph_.meeting_node(id), graph_.meeting_node(id));
    }
  }

  Id node_count() const { return joins_; }

 private:
  void edge(Id before, Id after) {
    if (before != none) emit_(before, after);
  }

  void add_step(Id id) {
    const Step& step = program_.steps[id];
    if (step.op == Op::sync) return add_sync(id);
    // A launch waits for its caller's stream, but does not hold it.
    edge(stream_tail_[step.stream], id);
    if (is_launch(step.op)) return add_launch(id, step.arg);
    stream_tail_[step.stream] = id;
    if (step.op != Op::wait) return;
    const Step& awaited = program_.steps[step.arg];
    edge(is_launch(awaited.op) ? graph_.ends_[awaited.arg] : step.arg, id);
  }

  void add_sync(Id id) {
    for (Id& tail : stream_tail_) edge(std::exchange(tail, id), id);
    for (const Id queue : busy_queues_) edge(std::exchange(queue_tail_[queue], none), id);
    busy_queues_.clear();
  }

  void add_launch(Id start, Id id) {
    const Id queue = matching_.queue_of[id];
    if (queue_tail_[queue] == none) busy_queues_.push_back(queue);
    edge(queue_tail_[queue], start);
    queue_tail_[queue] = graph_.ends_[id] = add_body(start, program_.launches[id]);
  }

  /// What a launch does between its start and its end. Returns the end.
  Id add_body(Id start, const Launch& launch) {
    if (program_.steps[start].op == Op::collective) {
      const Id meeting = graph_.meeting_node(matching_.meeting_of[launch.row]);
      edge(start, meeting);
      return meeting;
    }
    if (!runtime_.batch_rounds) return add_round(start, launch.messages());

    std::map<std::pair<Id, bool>, Id> seen;
    std::vector<std::vector<Id>> rounds;
    for (const Id row : launch.messages()) {
      const Id round = seen[{program_.messages[row].peer, program_.messages[row].send}]++;
      if (round == rounds.size()) rounds.emplace_back();
      rounds[round].push_back(row);
    }
    for (const std::vector<Id>& round : rounds) start = add_round(start, round);
    return start;
  }

  /// Transfers that run side by side from `start`. Returns the node that ends with the last of them.
  template <class Messages>
  Id add_round(Id start, const Messages& messages) {
    const Id join = messages.size() > 1 ? joins_++ : none;
    Id end = start;
    for (const Id row : messages) {
      end = graph_.transfer_node(matching_.transfer_of[row]);
      edge(start, end);
      if (join != none) edge(end, join);
    }
    return join == none ? end : join;
  }

  void add_transfer(const Transfer& transfer, Id node) {
    if (!transfer.matched()) return edge(node, node);
    if (!program_.ideal) return;
    edge(transfer.from, node);
    edge(node, transfer.to);
  }

  Graph& graph_;
  const Program& program_;
  const Matching& matching_;
  const Runtime& runtime_;
  Emit emit_;
  Id joins_;
  std::vector<Id> stream_tail_;
  std::vector<Id> queue_tail_;   ///< `none` for a queue that has been idle since the last sync.
  std::vector<Id> busy_queues_;  ///< The others, on the current rank.
};

Graph::Graph(const Program& program, const Matching& matching, const Runtime& runtime)
    : first_transfer_(count(program.steps)),
      first_meeting_(first_transfer_ + count(matching.transfers)),
      first_join_(first_meeting_ + count(matching.meetings)),
      ends_(program.launches.size()) {
  // Counts land two places on. The prefix sum then leaves each node's first slot one place on, and
  // filling advances that to the first slot of the next node, which is what belongs there.
  const std::size_t most_joins = program.messages.size() / 2;
  offsets_.reserve(first_join_ + most_joins + 2);
  offsets_.resize(first_join_ + 2);
  EdgeRules counting(*this, program, matching, runtime, [&](Id before, Id /*after*/) {
    if (before + 2 >= offsets_.size()) offsets_.resize(before + 3);
    ++offsets_[before + 2];
  });
  counting.run();
  offsets_.resize(counting.node_count() + 2);
  std::partial_sum(offsets_.begin(), offsets_.end(), offsets_.begin());

  targets_.resize(offsets_.back());
  EdgeRules(*this, program, matching, runtime, [&](Id before, Id after) {
    targets_[offsets_[before + 1]++] = after;
  }).run();
  offsets_.pop_back();
}

}  // namespace pipevet
