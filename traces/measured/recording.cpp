#include "traces/measured/recording.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "schedules/base/text.h"
#include "traces/measured/events.h"

namespace pipevet::measured {
namespace {

Id lowest_stage(const RankRecording& rank) {
  Id lowest = none;
  for (const TimedCell& cell : rank.cells) {
    const std::string_view name = cell.name;
    lowest = std::min(lowest,
                      parse_number<Id>(name.substr(0, name.find_first_not_of("0123456789"))).value_or(none));
  }
  return lowest;
}

/// The pipeline that a rank of ScheduleGPipe is in, whose labels name no stage. It is the process group that
/// a device mesh calls `pp`, or else the largest that is recorded whole, or else all the recorded ranks.
std::vector<Id> pipeline_of(const RankRecording& rank, const std::set<Id>& recorded) {
  std::vector<Id> best;
  for (const auto& [description, group] : rank.groups) {
    if (std::ranges::count(group, rank.rank) == 0) continue;
    if (description == "mesh_pp") return group;
    const bool is_recorded = std::ranges::all_of(group, [&](Id member) { return recorded.contains(member); });
    if (is_recorded && group.size() > std::max<std::size_t>(best.size(), 1)) best = group;
  }
  return best.empty() ? std::vector(recorded.begin(), recorded.end()) : best;
}

/// Puts each rank's stage before the names of its cells, where they lack one.
void add_stages(std::vector<RankRecording>& ranks) {
  std::set<Id> recorded;
  for (const RankRecording& rank : ranks) recorded.insert(rank.rank);
  for (RankRecording& rank : ranks) {
    if (!rank.lacks_stage) continue;
    if (rank.rank == none)
      throw InvalidInput("this profile of ScheduleGPipe does not say which rank it is of", rank.file);
    const std::vector<Id> pipeline = pipeline_of(rank, recorded);
    const std::string stage = std::to_string(std::ranges::find(pipeline, rank.rank) - pipeline.begin());
    for (TimedCell& cell : rank.cells) cell.name.insert(0, stage);
  }
}

double busy_time(const RankRecording& rank) {
  double time = 0;
  for (const TimedCell& cell : rank.cells) time += is_message(cell.name) ? 0 : cell.span.length();
  return time;
}

[[noreturn]] void refuse_repeated(const RankRecording& first, const RankRecording& second) {
  throw InvalidInput(
      fmt::format("{} holds rank {} too; give the traces of one run, each once", first.file, first.rank),
      second.file);
}

void compare_replicas(const RankRecording& kept, const RankRecording& replica,
                      std::vector<Finding>& findings) {
  if (replica.rank == kept.rank) refuse_repeated(kept, replica);
  const double ratio = busy_time(replica) / busy_time(kept);
  if (busy_time(kept) <= 0 || ratio <= slow_rank_factor) return;
  findings.push_back(
      {Rule::slow_rank, Severity::warning,
       fmt::format("rank {} is slow: it takes {:.2f} times as long as rank {} for the same passes",
                   replica.rank, ratio, kept.rank)});
}

double length_of(const std::vector<RankRecording>& pipeline) {
  Span all{never, -never};
  for (const RankRecording& rank : pipeline) {
    all = {std::min(all.start, rank.cells.front().span.start), std::max(all.end, rank.cells.back().span.end)};
  }
  return all.length();
}

bool runs_the_same(const RankRecording& a, const RankRecording& b) {
  return std::ranges::equal(a.cells, b.cells, {}, &TimedCell::name, &TimedCell::name);
}

/// The ranks of one replica that run the same passes work in step with each other, so one stands for all.
Recording slowest_replica(std::vector<RankRecording> ranks) {
  std::ranges::stable_sort(ranks, {}, &RankRecording::rank);
  if (const auto twice = std::ranges::adjacent_find(ranks, {}, &RankRecording::rank); twice != ranks.end()) {
    refuse_repeated(*twice, *std::next(twice));
  }
  std::map<Id, std::vector<RankRecording>> replicas;
  for (RankRecording& rank : ranks) {
    std::vector<RankRecording>& own = replicas[rank.replica];
    if (own.empty() || !runs_the_same(own.back(), rank)) own.push_back(std::move(rank));
  }
  const auto slowest = std::ranges::max_element(replicas, {}, [](const auto& entry) {
    return std::pair(entry.second.size(), length_of(entry.second));
  });
  Recording recording{std::move(replicas.extract(slowest).mapped())};
  for (std::vector<RankRecording>& other : std::views::values(replicas)) {
    if (std::ranges::equal(other, recording.ranks, runs_the_same))
      recording.others.push_back(std::move(other));
  }
  if (const std::size_t left = replicas.size() - recording.others.size(); left > 0) {
    recording.findings.push_back(
        {Rule::ignored_input, Severity::warning,
         "left out: " + plural(left, "replica") + " with missing ranks or other passes"});
  }
  return recording;
}

}  // namespace

std::vector<RankRecording> read_trace(const Source& source, const ProfiledJob* job) {
  const Events events = read_events(source);
  if (std::optional<RankRecording> rank = rank_of_profile(events)) return {std::move(*rank)};
  std::vector<RankRecording> ranks = ranks_of_run(events);
  if (ranks.empty()) ranks = ranks_of_ndtimeline(events);
  if (!ranks.empty()) return ranks;
  if (job != nullptr) return {rank_of_job_profile(events, job->job, job->program)};
  throw InvalidInput(
      "this trace has no passes: neither pipevet's, nor the `PP:` labels that PyTorch's schedules leave in a "
      "profile with CPU activity. Megatron and Schedule1F1B leave none, so give their job's script or log "
      "too",
      events.file);
}

Recording one_pipeline(std::vector<RankRecording> ranks) {
  if (std::ranges::count(ranks, none, &RankRecording::replica) == 0) return slowest_replica(std::move(ranks));
  add_stages(ranks);
  std::ranges::stable_sort(
      ranks, {}, [](const RankRecording& rank) { return std::pair(rank.rank, lowest_stage(rank)); });
  Recording recording;
  std::map<std::set<std::string>, Id> seen;
  for (RankRecording& rank : ranks) {
    const auto names = std::views::transform(rank.cells, &TimedCell::name);
    if (rank.rank == none) rank.rank = count(recording.ranks);
    const auto [entry, is_new] = seen.try_emplace({names.begin(), names.end()}, count(recording.ranks));
    if (is_new) {
      recording.ranks.push_back(std::move(rank));
    } else {
      compare_replicas(recording.ranks[entry->second], rank, recording.findings);
    }
  }
  if (const std::size_t left = ranks.size() - recording.ranks.size(); left > 0) {
    recording.findings.push_back(
        {Rule::ignored_input, Severity::warning,
         "left out: " + plural(left, "rank") + " with the same passes as a lower one"});
  }
  return recording;
}

}  // namespace pipevet::measured
