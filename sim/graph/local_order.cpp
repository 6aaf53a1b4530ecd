#include "sim/graph/local_order.h"

#include <algorithm>
#include <utility>

namespace pipevet {

LocalOrder::LocalOrder(const Program& program, const Matching& matching)
    : program_(program),
      matching_(matching),
      streams_(count(program.streams)),
      queue_tail_(matching.queues.size()) {}

void LocalOrder::load(Id rank) {
  const Program::Rank& rows = program_.ranks[rank];
  first_step_ = *rows.steps.begin();
  first_launch_ = *rows.launches.begin();
  clocks_.assign(offset(*rows.steps.end()), 0);
  covers_.assign(cover_offset(*rows.launches.end()), none);
  previous_.clear();
  last_sync_.clear();
  for (const Id launch : rows.launches) queue_tail_[matching_.queue_of[launch]] = none;

  std::vector<Id> stream_tail(streams_, none);
  Id sync = 0;
  for (const Id id : rows.steps) {
    const Step& step = program_.steps[id];
    if (step.op == Op::sync) sync = id + 1;
    last_sync_.push_back(sync);
    merge(id, stream_tail[step.stream]);
    if (is_launch(step.op)) {
      const Id before = std::exchange(queue_tail_[matching_.queue_of[step.arg]], step.arg);
      previous_.push_back(before);
      if (before != none) merge(id, program_.launches[before].step);
      continue;
    }
    if (step.op == Op::wait) {
      merge(id, step.arg);
      if (const Step& awaited = program_.steps[step.arg]; is_launch(awaited.op)) {
        cover(awaited.arg, id, step.stream);
      }
    }
    clock(id)[step.stream] = id + 1;
    stream_tail[step.stream] = id;
  }
}

void LocalOrder::merge(Id step, Id from) {
  if (from == none) return;
  const std::span<Id> ours = clock(step);
  std::ranges::transform(ours, clock(from), ours.begin(), [](Id a, Id b) { return std::max(a, b); });
}

/// A wait for a launch also covers the earlier launches of its queue.
void LocalOrder::cover(Id launch, Id wait, Id stream) {
  for (; launch != none; launch = previous_[launch - first_launch_]) {
    Id& first = covers_[cover_offset(launch) + stream];
    if (first != none) return;
    first = wait;
  }
}

bool LocalOrder::ends_before(Id a, Id b) const {
  if (a >= b) return false;
  if (a < last_sync_[b - first_step_]) return true;
  const Step& first = program_.steps[a];
  const Step& second = program_.steps[b];
  if (!is_launch(first.op)) return a < clocks_[offset(b) + first.stream];
  if (is_launch(second.op) && matching_.queue_of[first.arg] == matching_.queue_of[second.arg]) return true;
  return std::ranges::any_of(ids(streams_), [&](Id stream) {
    return covers_[cover_offset(first.arg) + stream] < clocks_[offset(b) + stream];
  });
}

}  // namespace pipevet
