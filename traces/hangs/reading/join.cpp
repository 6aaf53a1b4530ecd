// Puts the ranks' dumps into common terms: one table of groups, and global ranks.

#include <fmt/core.h>

#include <algorithm>

#include "schedules/base/limits.h"
#include "schedules/base/text.h"
#include "traces/hangs/reading/dump.h"

namespace pipevet::hangs {
namespace {

/// Reads a list such as "[0, 4, 8]". Some releases leave the default group's empty.
std::vector<Id> ranks_listed(std::string_view text, const std::string& file) {
  std::vector<Id> ranks;
  if (text.size() <= 2) return ranks;
  for (const std::string_view word : split(text.substr(1, text.size() - 2), ',')) {
    const std::optional<Id> rank = parse_number<Id>(word);
    if (!rank) throw InvalidInput("a group's `ranks` must list numbers, not " + quote(text), file);
    limits::ranks.check(std::uint64_t{*rank} + 1, file);
    ranks.push_back(*rank);
  }
  return ranks;
}

class Joiner {
 public:
  Joiner(std::vector<Dump> dumps, Texts& texts) : dumps_(std::move(dumps)), rows_(dumps_.size()) {
    observation_.texts = texts.all();
    std::ranges::sort(dumps_, {}, [](const Dump& dump) { return std::tie(dump.rank, dump.file); });
  }

  Observation run() && {
    const auto twice = std::ranges::adjacent_find(dumps_, {}, &Dump::rank);
    if (twice != dumps_.end()) {
      throw InvalidInput(fmt::format("this is rank {}'s dump, and so is {}; give the dumps of one hang",
                                     twice->rank, std::next(twice)->file),
                         twice->file);
    }
    drop_stale_dumps();
    for (const Id dump : ids(count(dumps_))) find_listed_groups(dump);
    for (const Id dump : ids(count(dumps_))) find_other_groups(dump);
    observation_.ranks.resize(world_);
    for (Group& group : observation_.groups) {
      if (group.is_listed || (group.name != "0" && group.description != "default_pg")) continue;
      group.members.assign(ids(world_).begin(), ids(world_).end());
    }
    count_collectives();
    for (const Id dump : ids(count(dumps_))) add_window(dump);
    return std::move(observation_);
  }

 private:
  bool is_member(Id group, Id rank) const { return std::ranges::binary_search(sorted_members_[group], rank); }

  /// Each run writes to the same names, so a rank that crashes leaves the dump of an earlier run in place.
  void drop_stale_dumps() {
    constexpr double hour_ms = 3.6e6;
    std::int64_t newest = std::numeric_limits<std::int64_t>::min();
    for (const Dump& dump : dumps_) newest = std::max(newest, dump.last_call_ns.value_or(newest));
    std::erase_if(dumps_, [&](const Dump& dump) {
      const double age_ms = static_cast<double>(newest - dump.last_call_ns.value_or(newest)) / 1e6;
      const bool is_stale =
          dump.window.is_current() && age_ms > hour_ms + (2 * static_cast<double>(dump.timeout_ms));
      if (is_stale) observation_.stale.push_back(dump.rank);
      return is_stale;
    });
  }

  Id add_group(const LocalGroup& local, std::vector<Id> members) {
    limits::communicators.check(observation_.groups.size() + 1);
    observation_.groups.push_back({local.name, local.description, members, !members.empty()});
    std::ranges::sort(members);
    if (!members.empty()) world_ = std::max(world_, members.back() + 1);
    sorted_members_.push_back(std::move(members));
    return count(observation_.groups) - 1;
  }

  /// Groups that were split from one parent may share a name, so a group is its name and its members.
  void find_listed_groups(Id index) {
    const Dump& dump = dumps_[index];
    world_ = std::max(world_, dump.rank + 1);
    for (const LocalGroup& local : dump.groups) {
      Id& row = rows_[index].emplace_back(none);
      if (observation_.texts[local.members].size() <= 2) continue;
      const auto [found, is_new] = known_.try_emplace({local.name, local.members});
      if (is_new)
        found->second = add_group(local, ranks_listed(observation_.texts[local.members], dump.file));
      // gloo lists every group under an empty name, each in place of the last. That shows only which ranks
      // exist.
      if (local.name.empty()) continue;
      row = found->second;
      if (local.pg_id && !is_member(row, dump.rank)) {
        throw InvalidInput(
            fmt::format("the name says that this is rank {}'s dump, but it uses group {}, which has "
                        "no such rank; name each file by its global rank",
                        dump.rank, quote(local.name)),
            dump.file);
      }
    }
  }

  void find_other_groups(Id index) {
    const Dump& dump = dumps_[index];
    for (const Id i : ids(count(dump.groups))) {
      const LocalGroup& local = dump.groups[i];
      Id& row = rows_[index][i];
      for (auto other = known_.lower_bound({local.name, 1});
           row == none && other != known_.end() && other->first.first == local.name; ++other) {
        if (is_member(other->second, dump.rank)) row = other->second;
      }
      if (row != none) continue;
      const auto [found, is_new] = known_.try_emplace({local.name, 0});
      if (is_new) found->second = add_group(local, {});
      row = found->second;
      observation_.groups[row].members.push_back(dump.rank);
    }
  }

  /// A status may hold the number of a p2p launch. In a group that has those, it is believed only if some
  /// member has got that far with its collectives.
  void count_collectives() {
    std::vector<Id> highest(observation_.groups.size());
    std::vector<bool> has_messages(observation_.groups.size());
    const auto for_each_group = [&](auto visit) {
      for (const Id dump : ids(count(dumps_))) {
        for (const Id i : ids(count(rows_[dump])))
          visit(dumps_[dump].window, dumps_[dump].groups[i], rows_[dump][i]);
      }
    };
    for_each_group([&](Window& /*window*/, const LocalGroup& local, Id row) {
      highest[row] = std::max(highest[row], local.collectives);
      if (local.own_index != none) has_messages[row] = true;
      observation_.groups[row].counts_messages |= local.counts_messages;
    });
    for_each_group([&](Window& window, const LocalGroup& local, Id row) {
      const auto enqueued =
          static_cast<Id>(local.status ? std::max<std::int64_t>(local.status->enqueued, 0) : 0);
      const bool has_entries =
          window.coverage > Coverage::active && (local.collectives > 0 || local.own_index != none);
      const bool is_believed = !has_entries && (!has_messages[row] || enqueued <= highest[row]);
      window.collectives[row] = std::max(local.collectives, is_believed ? enqueued : 0);
    });
  }

  void add_window(Id index) {
    Dump& dump = dumps_[index];
    const std::vector<Id>& rows = rows_[index];
    for (Call& call : dump.window.calls) {
      const Id own_index = dump.groups[call.group].own_index;
      call.group = rows[call.group];
      observation_.records_starts |= call.state == State::started;
      if (!call.is_message()) continue;
      // Members that were only inferred may lack a rank, which shifts the indices.
      const std::vector<Id>& members = observation_.groups[call.group].members;
      const bool is_sound = own_index < members.size() && members[own_index] == dump.rank;
      call.peer = is_sound && call.peer < members.size() ? members[call.peer] : none;
    }
    observation_.ranks[dump.rank] = std::move(dump.window);
  }

  std::vector<Dump> dumps_;
  std::vector<std::vector<Id>> rows_;  ///< For each dump and each of its groups, the row in the observation.
  /// The row of each group, by its name and the text of its members, which is 0 if they are not listed.
  std::map<std::pair<std::string, Id>, Id> known_;
  std::vector<std::vector<Id>> sorted_members_;
  Id world_ = 0;
  Observation observation_;
};

}  // namespace

Observation join_dumps(std::vector<Dump> dumps, Texts& texts) {
  return Joiner(std::move(dumps), texts).run();
}

}  // namespace pipevet::hangs
