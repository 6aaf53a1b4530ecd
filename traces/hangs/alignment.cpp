// Finds the place of each rank's calls in the job's program.

#include <fmt/core.h>

#include <algorithm>
#include <memory>

#include "schedules/base/text.h"
#include "traces/hangs/programs.h"
#include "traces/hangs/words.h"

namespace pipevet::hangs {
namespace {

/// A send or a receive between pipeline ranks, in a program or in a window.
struct Hop {
  bool is_send;
  Id peer;  ///< A pipeline rank.
  Id row;   ///< A row of Program::messages, or the index of a call.
  Id step = none;

  bool is_like(const Hop& other) const { return is_send == other.is_send && peer == other.peer; }
};

/// A rank's window beside the step of its pipeline rank, which it has been repeating.
class Alignment {
 public:
  Alignment(const Analysis& analysis, const Window& window, Id rank, Id width) : analysis_(analysis) {
    const Program& program = analysis.program;
    const Id own = rank / width;
    for (const Id launch : program.ranks[std::size_t{own} * program.width].launches) {
      for (const Id row : program.launches[launch].messages()) {
        const Message& message = program.messages[row];
        if (message.peer / program.width != own) {
          planned_.push_back(
              {message.send, message.peer / program.width, row, program.launches[launch].step});
        }
      }
    }
    for (const Id index : ids(count(window.calls))) {
      const Call& call = window.calls[index];
      if (call.peer != none && call.peer / width != own)
        seen_.push_back({call.kind == Kind::send, call.peer / width, index});
    }
    if (!planned_.empty() && !seen_.empty()) align(window);
  }

  bool is_found() const { return !fitted_.empty(); }

  std::string purpose(Id call) const {
    const auto next = static_cast<Id>(std::ranges::lower_bound(seen_, call, {}, &Hop::row) - seen_.begin());
    if (!is_found() || next < fitted_.front() || next > *fitted_.end()) return {};
    const Id position = (next + shift_) % count(planned_);
    if (next < seen_.size() && seen_[next].row == call) {
      return next == *fitted_.end() ? "" : words::purpose(analysis_, planned_[position].row);
    }
    // A collective is placed between the messages around it. Between two steps it may be of either.
    if (position == 0) return {};
    std::vector<std::string> passes;
    for (const Id step : ids(planned_[position - 1].step, planned_[position].step)) {
      for (const Id pass : analysis_.program.passes_of(step))
        passes.push_back(words::purpose(analysis_.program.passes[pass]));
    }
    return passes.size() <= 2 ? enumerate(passes, "or") : "";
  }

 private:
  /// Tries each place in the step for the oldest pending message, and takes the one around which the most
  /// messages fit. A steady state fits in many places, so it must be the only such place.
  void align(const Window& window) {
    const auto oldest =
        std::ranges::find_if(seen_, [&](const Hop& hop) { return window.calls[hop.row].is_pending(); });
    const Id anchor = std::min(static_cast<Id>(oldest - seen_.begin()), count(seen_) - 1);
    const Id period = count(planned_);
    std::size_t most = 0;
    for (const Id shift : ids(period)) {
      const auto fits = [&](Id i) { return seen_[i].is_like(planned_[(i + shift) % period]); };
      if (!fits(anchor)) continue;
      Id begin = anchor;
      Id end = anchor;
      while (begin > 0 && anchor - begin < period && fits(begin - 1)) --begin;
      while (end < seen_.size() && fits(end)) ++end;
      // Before its first step, a job may exchange messages that are no part of any.
      const bool has_whole_past = begin == 0 || anchor - begin == period;
      const bool is_first_step =
          anchor - begin >= (anchor + shift) % period && end == seen_.size() && end - begin > begin;
      if ((!has_whole_past && !is_first_step) || end - begin < most) continue;
      fitted_ = end - begin > most ? ids(begin, end) : ids(0);
      most = end - begin;
      shift_ = shift;
    }
  }

  const Analysis& analysis_;
  std::vector<Hop> planned_;
  std::vector<Hop> seen_;
  Ids fitted_;    ///< The rows of `seen_` that are lined up.
  Id shift_ = 0;  ///< Added to a row of `seen_`, it gives the row of `planned_`, counted round and round.
};

}  // namespace

std::vector<Id> line_up(const Analysis& analysis, Observation& observation) {
  const Id world = count(observation.ranks);
  const Id pipeline_ranks = count(analysis.program.ranks) / analysis.program.width;
  if (world % pipeline_ranks != 0) {
    throw InvalidInput(fmt::format("this job has {}, which do not divide the {} of the dumps",
                                   plural(pipeline_ranks, "pipeline rank"), plural(world, "rank")));
  }
  const auto alignments = std::make_shared<std::vector<Alignment>>();
  std::vector<Id> failed;
  for (const Id rank : ids(world)) {
    const Window& window = observation.ranks[rank];
    const Alignment& alignment = alignments->emplace_back(analysis, window, rank, world / pipeline_ranks);
    if (!alignment.is_found() && std::ranges::any_of(window.calls, &Call::is_pending)) failed.push_back(rank);
  }
  observation.purpose = [alignments](Id rank, Id call) { return (*alignments)[rank].purpose(call); };
  return failed;
}

}  // namespace pipevet::hangs
