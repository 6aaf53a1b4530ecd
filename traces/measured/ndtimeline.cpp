// Reads a timeline of ByteDance's NDTimeline, in which a process is a data-parallel replica, and a thread's
// name says which pipeline rank it is of.

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <utility>

#include "schedules/base/limits.h"
#include "schedules/base/text.h"
#include "traces/measured/events.h"

namespace pipevet::measured {
namespace {

/// A rank's operations in one training step, in the order of their starts.
using Operations = std::vector<const Event*>;
/// The operations of one training step, by replica and pipeline rank.
using Workers = std::map<std::pair<Id, Id>, Operations>;

bool is_compute(const Event* event) {
  return event->name == "forward-compute" || event->name == "backward-compute";
}

/// The pipeline rank in a name such as `PP rank 1, TP rank 0, compute`. Only tensor rank 0 is read.
std::optional<Id> pipeline_rank_in(std::string_view thread) {
  const auto parts = split(thread, ',');
  if (parts.size() != 3 || !parts[0].starts_with("PP rank ") || parts[1] != "TP rank 0") return std::nullopt;
  return parse_number<Id>(split(parts[0], ' ').back());
}

/// The last of the training steps that have the most passes.
Workers last_whole_step(const Events& events) {
  std::map<std::int64_t, Workers> steps;
  std::map<std::int64_t, Id> passes;
  for (const Event& event : events.all) {
    const auto thread = events.threads.find({event.process, event.thread});
    const auto rank = thread == events.threads.end() ? std::nullopt : pipeline_rank_in(thread->second);
    if (!rank) continue;
    steps[event.step][{static_cast<Id>(event.process), *rank}].push_back(&event);
    if (is_compute(&event)) ++passes[event.step];
  }
  if (passes.empty()) return {};
  const auto last_first = std::views::reverse(passes);
  Workers& workers =
      steps[std::ranges::max_element(last_first, {}, [](auto step) { return step.second; })->first];
  std::erase_if(workers, [](const auto& worker) { return std::ranges::none_of(worker.second, is_compute); });
  return std::move(workers);
}

/// The timeline has a message only while it travels, and does not say which pass it is for. Messages of one
/// kind go in the order of their passes, and each was posted when the rank had done all before it.
void add_posts(const Operations& operations, const std::vector<Action>& passes, Id stages,
               RankRecording& rank) {
  std::map<std::string_view, std::deque<Action>> due;
  for (const Action& pass : passes) {
    const auto add = [&](std::string_view name, Action::Kind kind, bool has_peer) {
      if (has_peer) due[name].push_back(Action::of(kind, pass.stage, pass.mb));
    };
    const bool forward = pass.kind == Action::F;
    add(forward ? "forward-recv" : "backward-send", forward ? Action::RECV_F : Action::SEND_B,
        pass.stage > 0);
    add(forward ? "forward-send" : "backward-recv", forward ? Action::SEND_F : Action::RECV_B,
        pass.stage + 1U < stages);
  }
  std::vector<double> ends;
  for (const Event* operation : operations) ends.push_back(operation->span.end);
  std::ranges::sort(ends);
  for (const Event* operation : operations) {
    std::deque<Action>& waiting = due[operation->name];
    if (waiting.empty() &&
        (operation->name.ends_with("ward-send") || operation->name.ends_with("ward-recv"))) {
      throw InvalidInput(fmt::format("rank {} has a {} for which there is no pass, so this timeline lacks a "
                                     "pipeline rank or some passes",
                                     rank.rank, operation->name),
                         rank.file);
    }
    if (waiting.empty()) continue;
    const double start = operation->span.start;
    const auto later = std::ranges::upper_bound(ends, start + (operation->span.length() / 2));
    rank.posts[to_string(waiting.front())] =
        later == ends.begin() ? start : std::min(*std::prev(later), start);
    waiting.pop_front();
  }
}

}  // namespace

std::vector<RankRecording> ranks_of_ndtimeline(const Events& events) {
  const Workers workers = last_whole_step(events);
  std::int64_t pp = 0;
  std::int64_t dp = 0;
  std::int64_t chunks = 1;
  for (const auto& [place, operations] : workers) {
    dp = std::max<std::int64_t>(dp, place.first + 1LL);
    pp = std::max<std::int64_t>(pp, place.second + 1LL);
    for (const Event* pass : operations | std::views::filter(is_compute)) {
      if (std::min(pass->mb, pass->chunk) < 0 ||
          std::cmp_greater_equal(std::max(pass->mb, pass->chunk), none)) {
        throw InvalidInput(pass->name + " needs a `model_chunk` and an `mb_id`, each from 0 up", events.file);
      }
      chunks = std::max(chunks, pass->chunk + 1);
    }
  }
  limits::pipeline_ranks.check(static_cast<std::uint64_t>(pp));
  limits::ranks.check(static_cast<std::uint64_t>(pp * dp));
  limits::check_pipeline(static_cast<std::uint64_t>(pp * chunks), 1);

  std::vector<RankRecording> ranks;
  for (const auto& [place, operations] : workers) {
    const auto [replica, pipeline_rank] = place;
    RankRecording& rank =
        ranks.emplace_back(RankRecording{.rank = static_cast<Id>((pipeline_rank * dp) + replica),
                                         .file = events.file,
                                         .replica = replica,
                                         .runs_megatron = true});
    std::vector<Action> passes;
    for (const Event* pass : operations | std::views::filter(is_compute)) {
      passes.push_back(Action::of(pass->name.starts_with('f') ? Action::F : Action::B,
                                  static_cast<Id>((pass->chunk * pp) + pipeline_rank),
                                  static_cast<Id>(pass->mb)));
      rank.cells.push_back(
          {to_string(passes.back()), pass->span,
           rank.cells.empty() ? operations.front()->span.start : rank.cells.back().span.end});
    }
    add_posts(operations, passes, static_cast<Id>(pp * chunks), rank);
  }
  return ranks;
}

}  // namespace pipevet::measured
