// ProcessGroupNCCL records a batch as its members, which stay `scheduled` for ever, and then one `coalesced`
// entry with the same numbers, which has the state of them all.

#include "traces/hangs/reading/entries.h"

#include <algorithm>
#include <utility>

namespace pipevet::hangs {
namespace {

bool have_one_launch(const Entry& a, const Entry& b) {
  return a.call.group == b.call.group && a.collective_sequence == b.collective_sequence &&
         a.p2p_sequence == b.p2p_sequence;
}

bool may_be_member(const Entry& entry) {
  return entry.recorder == Recorder::nccl && !entry.closes && !entry.retired &&
         entry.call.state == State::scheduled;
}

Coverage coverage_of(const std::vector<Entry>& entries, const std::vector<LocalGroup>& groups) {
  const auto has_enqueued = [](const LocalGroup& group) {
    return group.status && group.status->enqueued >= 0;
  };
  if (entries.empty()) return std::ranges::any_of(groups, has_enqueued) ? Coverage::active : Coverage::whole;
  const auto span =
      static_cast<std::uint64_t>(entries.back().record) - static_cast<std::uint64_t>(entries.front().record);
  const bool has_gaps = span + 1 != entries.size();
  const bool has_ended = std::ranges::any_of(
      entries, [](const Entry& e) { return e.retired || e.call.state == State::completed; });
  const bool has_completed = std::ranges::any_of(
      groups, [](const LocalGroup& group) { return group.status && group.status->completed >= 0; });
  if (!has_gaps && entries.front().record == 0 && (has_ended || !has_completed)) return Coverage::whole;
  return has_gaps || !has_ended ? Coverage::active : Coverage::latest;
}

class LaunchFinder {
 public:
  LaunchFinder(const std::vector<Entry>& entries, std::vector<LocalGroup>& groups)
      : entries_(entries),
        groups_(groups),
        seen_(groups.size()),
        closer_(entries.size(), none),
        first_(entries.size(), none),
        next_(entries.size(), none) {
    window_.coverage = coverage_of(entries, groups);
  }

  Window run() && {
    for (const Id index : ids(count(entries_))) link(index);
    window_.calls.reserve(entries_.size());
    for (const Id index : ids(count(entries_))) {
      const Entry& entry = entries_[index];
      if (entry.closes) {
        add_batch(index);
      } else if (closer_[index] == none) {
        add_single(index);
      }
    }
    window_.is_overrun = is_overrun();
    return std::move(window_);
  }

 private:
  struct Seen {
    Id last = none;  ///< The group's latest entry.
    Id run = none;   ///< The first of the entries up to `last` that may be members of one batch.
    bool has_batches = false;
  };

  /// Chains the members of each batch, since another thread's entries may lie between them.
  void link(Id index) {
    const Entry& entry = entries_[index];
    Seen& seen = seen_[entry.call.group];
    const Entry* before = seen.last == none ? nullptr : &entries_[seen.last];
    const bool continues = seen.run != none && have_one_launch(*before, entry);
    if (before != nullptr && entry.call.is_message() && before->record == entry.record - 1 &&
        before->collective_sequence != entry.collective_sequence) {
      groups_[entry.call.group].counts_messages = true;
    }
    seen.has_batches |= entry.closes || (continues && entry.call.is_message());
    if (continues && entry.closes) {
      first_[index] = seen.run;
      for (Id member = seen.run; member != none; member = next_[member]) closer_[member] = index;
    } else if (continues && may_be_member(entry)) {
      next_[seen.last] = index;
    }
    if (!may_be_member(entry)) {
      seen.run = none;
    } else if (!continues) {
      seen.run = index;
    }
    seen.last = index;
  }

  /// Whether the ring starts with a pending call, and a watchdog is still waiting for one before that.
  bool is_overrun() const {
    if (window_.calls.empty() || !window_.calls.front().is_pending() || entries_.front().record == 0)
      return false;
    std::vector<const Entry*> oldest(groups_.size());
    for (const Entry& entry : std::views::reverse(entries_)) oldest[entry.call.group] = &entry;
    return std::ranges::any_of(ids(count(groups_)), [&](Id row) {
      const Status status = groups_[row].status.value_or(Status());
      const Entry* entry = oldest[row];
      if (entry == nullptr) return status.completed != status.enqueued;
      const std::int64_t other_counter =
          entry->call.is_message() ? entry->collective_sequence : entry->p2p_sequence;
      const std::int64_t own_counter = entry->closes ? entry->p2p_sequence : entry->call.sequence;
      return status.completed >= 0 && status.completed < own_counter - 1 && status.completed != other_counter;
    });
  }

  State state_of(Id index) {
    const Entry& entry = entries_[index];
    const std::optional<Status>& status = groups_[entry.call.group].status;
    if (entry.call.state != State::completed) {
      // gloo's threads may retire a call some time after its end has reached the status.
      const bool is_drained =
          entry.recorder == Recorder::gloo && status && status->enqueued == status->completed;
      return (entry.retired || is_drained) && entry.recorder != Recorder::nccl ? State::untracked
                                                                               : entry.call.state;
    }
    if (entry.retired || entry.recorder != Recorder::nccl) return State::completed;
    // A call's end is an event, and one that has yet to be recorded on a stream reads as complete.
    if (status && index + 1 == count(entries_) && std::cmp_not_equal(status->enqueued, entry.p2p_sequence) &&
        std::cmp_not_equal(status->enqueued, entry.collective_sequence)) {
      return State::issuing;
    }
    window_.is_moving = true;
    return State::completed;
  }

  void add_batch(Id index) {
    const Entry& closer = entries_[index];
    const State state = state_of(index);
    const Id first = first_[index];
    if (first != none && entries_[first].call.is_message()) {
      for (Id member = first; member != none; member = next_[member]) {
        Call& call = window_.calls.emplace_back(entries_[member].call);
        call.state = state;
        call.batched = true;
        call.joins = member != first;
      }
    } else if (first != none || index > 0 || state != State::completed) {
      // Releases before 2.7 record no members of coalesced collectives.
      Call& call = window_.calls.emplace_back(first == none ? closer.call : entries_[first].call);
      call.state = state;
      call.in = call.out = unknown_size;
    }
  }

  void add_single(Id index) {
    const Entry& entry = entries_[index];
    Call call = entry.call;
    call.state = state_of(index);
    if (window_.coverage == Coverage::active && may_be_member(entry)) call.state = state_of_orphan(index);
    call.batched = call.is_message() && (entry.stack_has_batch || call.state == State::untracked);
    call.joins = index > 0 && next_[index - 1] == index && call.is_message();
    window_.calls.push_back(call);
  }

  /// A dump of active entries keeps the members of a finished batch, and drops the entry that says so.
  State state_of_orphan(Id index) const {
    const Entry& entry = entries_[index];
    const std::optional<Status>& status = groups_[entry.call.group].status;
    const bool is_drained = status && status->enqueued == status->completed;
    if (!entry.call.is_message()) {
      const bool is_passed = status && entry.p2p_sequence == 0 &&
                             std::cmp_less_equal(entry.collective_sequence, status->completed);
      return is_passed || is_drained ? State::completed : State::scheduled;
    }
    if (entry.has_stack) return entry.stack_has_batch ? State::completed : State::scheduled;
    const Id after = index + 1;
    const bool is_followed = after < count(entries_) && entries_[after].record - 1 == entry.record;
    if (is_followed && next_[index] != after) return State::scheduled;
    if (seen_[entry.call.group].has_batches) {
      // The status holds the number of a p2p launch, or that of a collective.
      const std::int64_t completed = status.value_or(Status()).completed;
      const bool is_passed = std::cmp_greater_equal(completed, entry.p2p_sequence) ||
                             (std::cmp_greater(completed, entry.collective_sequence) &&
                              std::cmp_less_equal(completed, groups_[entry.call.group].collectives));
      return is_passed || is_drained ? State::completed : State::scheduled;
    }
    return is_drained ? State::untracked : State::scheduled;
  }

  const std::vector<Entry>& entries_;
  std::vector<LocalGroup>& groups_;
  std::vector<Seen> seen_;  ///< For each group.
  std::vector<Id> closer_;  ///< For each member of a batch, the entry that closes it.
  std::vector<Id> first_;   ///< For each entry that closes a batch, its first member.
  std::vector<Id> next_;    ///< For each member of a batch, the next one.
  Window window_;
};

}  // namespace

Window window_of(const std::vector<Entry>& entries, std::vector<LocalGroup>& groups) {
  return LaunchFinder(entries, groups).run();
}

}  // namespace pipevet::hangs
