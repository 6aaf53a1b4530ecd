// Reads one rank's PyTorch profile, by the labels that torch.distributed.pipelining puts in it.

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <unordered_map>

#include "schedules/base/text.h"
#include "traces/measured/events.h"

namespace pipevet::measured {
namespace {

/// The name of the cell for a label such as `PP:2F0`, or for ScheduleGPipe's `Forward 0` without its stage.
/// Empty for any other event.
std::string cell_named(const Event& event) {
  const std::string_view name = event.name;
  if (event.category != "user_annotation") return {};
  if (name.starts_with("PP:")) return std::string(name.substr(3));
  const auto words = split(name, ' ');
  const bool is_pass =
      words.size() == 2 && (words[0] == "Forward" || words[0] == "Backward") && parse_number<Id>(words[1]);
  return is_pass ? fmt::format("{}{}", name.front(), words[1]) : "";
}

bool is_pass_cell(std::string_view cell) {
  return !is_message(cell) && cell.find("WAIT_") == std::string_view::npos &&
         cell.find("SHARD") == std::string_view::npos && cell.find("REDUCE") == std::string_view::npos;
}

/// The cells of the last whole training step, which is the likeliest to be warm. A training step ends where a
/// label comes again.
std::vector<TimedCell> last_step(const Events& events) {
  std::vector<TimedCell> best;
  std::vector<TimedCell> step;
  std::set<std::string> seen;
  const auto close = [&] {
    if (step.size() >= best.size()) best = step;
    step.clear();
    seen.clear();
  };
  for (const Event& event : events.all) {
    std::string name = cell_named(event);
    if (name.empty()) continue;
    // A stage may be gathered and released several times in one training step.
    const bool restarts =
        !step.empty() && name == step.front().name && name.ends_with("UNSHARD") &&
        step.back().name.ends_with("RESHARD") &&
        std::ranges::any_of(step, [](const TimedCell& cell) { return cell.name.ends_with("REDUCE_GRAD"); });
    if (restarts || (!name.ends_with("SHARD") && !seen.insert(name).second)) {
      close();
      seen.insert(name);
    }
    step.push_back({std::move(name), event.span, event.span.start});
  }
  close();
  return best;
}

/// The cell whose label was open at that time, on whichever thread, or null.
TimedCell* cell_at(std::vector<TimedCell>& cells, double time) {
  const auto after = std::ranges::upper_bound(cells, time, {}, &TimedCell::ready);
  return after != cells.begin() && time <= std::prev(after)->span.end ? &*std::prev(after) : nullptr;
}

/// On gloo a pass's label includes the wait for its input, which ends with the receive.
void time_by_labels(const Events& events, RankRecording& rank) {
  for (const Event& event : events.all) {
    TimedCell* cell = event.name == "gloo:recv" ? cell_at(rank.cells, event.span.end) : nullptr;
    if (cell != nullptr && is_pass_cell(cell->name)) {
      cell->span.start = std::max(cell->span.start, event.span.end);
    }
  }
  for (const TimedCell& cell : rank.cells) {
    if (is_message(cell.name)) rank.posts[cell.name] = cell.span.end;
  }
}

}  // namespace

bool time_by_kernels(const Events& events, RankRecording& rank) {
  std::unordered_map<std::int64_t, TimedCell*> launched;
  for (const Event& call : events.all) {
    if (call.category == "cuda_runtime" || call.category == "cuda_driver") {
      launched[call.correlation] = cell_at(rank.cells, call.span.start);
    }
  }
  std::map<const TimedCell*, Span> spans;
  for (const Event& kernel : events.all) {
    const TimedCell* cell = kernel.category == "kernel" ? launched[kernel.correlation] : nullptr;
    // ScheduleGPipe's labels hold their messages too, whose kernels mostly wait.
    if (cell == nullptr || (kernel.name.find("SendRecv") != std::string::npos) != is_message(cell->name)) {
      continue;
    }
    Span& span = spans.try_emplace(cell, kernel.span).first->second;
    span.end = std::max(span.end, kernel.span.end);
  }
  if (spans.empty()) return false;
  double free = 0;
  for (TimedCell& cell : rank.cells) {
    const auto found = spans.find(&cell);
    cell.ready = std::max(cell.ready, free);
    cell.span = found == spans.end() ? Span{cell.ready, cell.ready} : found->second;
    if (is_message(cell.name)) rank.posts[cell.name] = cell.span.start;
    if (is_pass_cell(cell.name)) free = cell.span.end;
  }
  return true;
}

std::optional<RankRecording> rank_of_profile(const Events& events) {
  RankRecording rank{events.rank, events.file, last_step(events)};
  if (rank.cells.empty()) return std::nullopt;
  rank.lacks_stage = rank.cells.front().name.starts_with('F');
  rank.groups = events.groups;
  if (!time_by_kernels(events, rank)) time_by_labels(events, rank);
  return rank;
}

}  // namespace pipevet::measured
