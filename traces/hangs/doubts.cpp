#include "traces/hangs/doubts.h"

#include <fmt/core.h>

#include <algorithm>

#include "schedules/base/text.h"
#include "traces/hangs/agreement.h"
#include "traces/hangs/lags.h"
#include "traces/hangs/words.h"

namespace pipevet::hangs {
namespace {

constexpr std::string_view how_to_dump =
    "give the dumps too; PyTorch writes them to ~/.cache/torch on each node, or to the prefix in "
    "TORCH_FR_DUMP_TEMP_FILE, if TORCH_FR_BUFFER_SIZE is above 0 and TORCH_NCCL_DUMP_ON_TIMEOUT is 1";

template <class Predicate>
std::vector<Id> ranks_where(const Observation& observation, Predicate holds) {
  std::vector<Id> ranks;
  std::ranges::copy_if(ids(count(observation.ranks)), std::back_inserter(ranks),
                       [&](Id rank) { return holds(observation.ranks[rank]); });
  return ranks;
}

Finding doubt(std::string message, std::vector<std::string> details = {}) {
  return {Rule::undecided, Severity::warning, std::move(message), std::move(details)};
}

/// A line for each of the first few calls at which ranks stand, with the ranks that stand there.
std::vector<std::string> front_lines(const Evidence& evidence) {
  constexpr Id most_lines = 8;
  std::map<std::tuple<Id, Id, Id, Id>, Id> line_of;
  std::vector<std::pair<const Front*, std::vector<Id>>> places;
  for (const Front& front : evidence.fronts) {
    const Call& call = evidence.first_call(front);
    const auto [line, is_new] =
        line_of.try_emplace({call.group, call.sequence, call.name, call.peer}, count(places));
    if (is_new) places.emplace_back(&front, std::vector<Id>());
    places[line->second].second.push_back(front.rank);
  }
  std::vector<std::string> lines;
  for (const auto& [front, ranks] : std::views::take(places, most_lines)) {
    lines.push_back(words::ranks(ranks) + ": " +
                    words::launch(evidence.observation, front->rank, front->calls.front()));
  }
  if (places.size() > most_lines)
    lines.push_back(fmt::format("and {}", plural(places.size() - most_lines, "more call")));
  return lines;
}

/// Warns of the first send that has ended with a receive that differs from it, or that has none.
void check_ended_messages(const Evidence& evidence, Findings& findings) {
  const Observation& observation = evidence.observation;
  bool has_mismatch = false;
  for (const Id rank : ids(count(observation.ranks))) {
    for (const Id call : ids(count(observation.ranks[rank].calls))) {
      if (observation.call(rank, call).kind != Kind::send) continue;
      const Rendezvous transfer = evidence.pairing.of(rank, call);
      const Party& partner = transfer.parties.back();
      if (!transfer.is_exact) continue;
      if (partner.standing == Party::absent) {
        return findings.add(
            doubt(fmt::format("rank {} never received {} from rank {}, and may be stuck outside NCCL",
                              partner.rank, words::cite(observation, rank, call), rank)));
      }
      const std::optional<Disagreement> found = disagreement(observation, transfer);
      if (!found || std::exchange(has_mismatch, true)) continue;
      findings.add(
          {Rule::message_mismatch,
           Severity::warning,
           fmt::format("rank {}'s {} has ended, but its receive differs in {}", rank,
                       words::cite(observation, rank, call), found->what),
           {fmt::format("it sent {}, and {} was expected",
                        words::tensors(observation, observation.call(rank, call)),
                        words::tensors(observation, observation.call(partner.rank, partner.call)))}});
    }
  }
}

/// Why a job with no pending call may be hung, or nothing if all is in order.
std::optional<Finding> doubt_at_rest(const Evidence& evidence) {
  const Observation& observation = evidence.observation;
  const auto unused = ranks_where(
      observation, [](const Window& w) { return w.coverage == Coverage::whole && w.calls.empty(); });
  if (!unused.empty()) {
    return doubt(
        "no call is recorded on " + words::ranks(unused),
        {"A call is recorded only once its communicator is made, so a hang while making one leaves no trace.",
         "The recorder is also off if TORCH_FR_BUFFER_SIZE is 0."});
  }
  std::vector<Id> opaque;
  std::ranges::copy_if(ids(count(observation.ranks)), std::back_inserter(opaque),
                       [&](Id rank) { return evidence.is_opaque(rank); });
  if (!opaque.empty())
    return doubt("the dumps do not say whether the last sends and receives ended on " + words::ranks(opaque));
  const auto busy = ranks_where(
      observation, [](const Window& w) { return w.coverage == Coverage::active && !w.is_drained; });
  if (!busy.empty())
    return doubt("calls were pending on " + words::ranks(busy) + ", but the dumps do not list them");
  if (const std::optional<Lag> lag = find_lag(observation, false)) {
    return doubt(fmt::format("rank {} has completed {}, which rank {} has not issued", lag->ahead,
                             words::cite(observation, lag->ahead, lag->call), lag->behind),
                 {"That rank may be stuck outside NCCL, or its dump may be the older one."});
  }
  if (observation.timed_out)
    return doubt("a watchdog timed out, but nothing is pending in the dumps; are they of another run?");
  return std::nullopt;
}

}  // namespace

bool is_moving(const Observation& observation) {
  const auto number_of = [&](auto holds) { return std::ranges::count_if(observation.ranks, holds); };
  if (!observation.timed_out && 2 * number_of(&Window::is_moving) > number_of(&Window::is_current))
    return true;
  return find_lag(observation, true).has_value();
}

bool is_from_log(const Observation& observation) {
  return std::ranges::count(observation.ranks, Coverage::timeouts, &Window::coverage) > 0;
}

Causes find_silent_ranks(Evidence& evidence) {
  const Observation& observation = evidence.observation;
  if (!observation.timed_out) return {};
  const std::vector<Id> silent =
      ranks_where(observation, [](const Window& window) { return window.calls.empty(); });
  const std::size_t timed_out = observation.ranks.size() - silent.size();
  Cause cause{{.rule = Rule::hang,
               .message = plural(timed_out, "rank") + " timed out",
               .details = front_lines(evidence)},
              {}};
  if (observation.folds_lines) {
    cause.finding.details.emplace_back(
        "Ray has folded the lines of other ranks. RAY_DEDUP_LOGS=0 keeps them.");
  } else if (silent.size() > std::max<std::size_t>(1, timed_out / 4)) {
    cause.finding.details.push_back("The log has no timeout of " + words::ranks(silent) +
                                    ". It may be that of only some nodes.");
  } else if (!silent.empty()) {
    cause.finding.details.push_back(words::ranks(silent) +
                                    " did not, so the best guess is a stop on the host there");
    cause.involved = cause.culprits = silent;
  }
  return {cause};
}

void hedge_for_log(Cause& cause) {
  if (cause.finding.rule == Rule::rank_stopped) hedge("the log may mix several attempts of the job", cause);
  if (cause.finding.rule != Rule::collective_mismatch) cause.is_guess = !cause.culprits.empty();
  cause.finding.details.emplace_back(
      "A log does not show a group's members, the peers of sends, or the calls of a rank that did not time "
      "out.");
  cause.finding.hint = how_to_dump;
}

void add_doubts(const Evidence& evidence, bool has_cause, Findings& findings) {
  const Observation& observation = evidence.observation;
  if (is_from_log(observation)) {
    if (has_cause) return;
    Finding finding = doubt("no call timed out in the log");
    for (const Id rank :
         std::views::take(ranks_where(observation, [](const Window& w) { return !w.symptoms.empty(); }), 8)) {
      finding.details.push_back(
          fmt::format("rank {}: {}", rank, enumerate(observation.ranks[rank].symptoms, "and")));
    }
    finding.hint = how_to_dump;
    return findings.add(std::move(finding));
  }

  for (const auto& [coverage, what] : {std::pair{Coverage::nothing, "there is no dump of "},
                                       {Coverage::cut_short, "the dump is cut short for "}}) {
    const std::vector<Id> ranks =
        ranks_where(observation, [wanted = coverage](const Window& w) { return w.coverage == wanted; });
    if (!ranks.empty())
      findings.add(
          {has_cause ? Rule::ignored_input : Rule::undecided, Severity::warning, what + words::ranks(ranks)});
  }
  if (const std::vector<Id> ranks = ranks_where(observation, std::mem_fn(&Window::is_overrun));
      !ranks.empty()) {
    findings.add({Rule::ignored_input,
                  Severity::warning,
                  "the ring has lost the oldest pending calls of " + words::ranks(ranks),
                  {},
                  "raise TORCH_FR_BUFFER_SIZE"});
  }
  if (!observation.stale.empty()) {
    findings.add({Rule::ignored_input, Severity::warning,
                  "what lies there for " + words::ranks(observation.stale) +
                      " is ignored, because it is hours older than the other dumps"});
  }
  if (has_cause) return;
  if (evidence.fronts.empty()) {
    check_ended_messages(evidence, findings);
    if (std::optional<Finding> finding = doubt_at_rest(evidence)) findings.add(std::move(*finding));
  } else if (observation.timed_out) {
    findings.add(
        {Rule::hang, Severity::error, "the job hung, and the dumps show no cause", front_lines(evidence)});
  } else {
    findings.add(doubt(is_moving(observation)
                           ? "calls are pending, but the job was still moving while the dumps were taken"
                           : "calls are pending, and the dumps do not show what they wait for",
                       front_lines(evidence)));
  }
}

}  // namespace pipevet::hangs
