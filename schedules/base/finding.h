#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "schedules/base/error.h"

namespace pipevet {

/// The kinds of finding, in the order of a report: a rule that tends to cause another comes before it.
/// docs/rules.md describes each.
enum class Rule : std::uint8_t {
  config,
  exception,
  shape,
  device,
  duplicate_pass,
  missing_pass,
  pass_order,
  rank_stopped,
  unmatched_p2p,
  collective_mismatch,
  wrong_tensor,
  message_mismatch,
  deadlock,
  hang,  ///< A job has hung, and what is known of it shows no cause.
  missing_wait,
  use_after_free,
  race,
  token_layout,
  not_finite,
  stale_grad,
  wrong_loss,
  placement,
  grad_scale,
  wrong_grad,
  assertion,
  out_of_memory,
  run,        ///< `pipevet run` saw a hang, or results that differ from the serial run's.
  undecided,  ///< pipevet cannot tell. It is only ever a warning, but keeps the verdict from being ok.
  ignored_input,
  // The rest warn of where a measured training step falls behind its simulation.
  slow_rank,
  slow_link,
  late_receive,
  late_send,
  slow_pass,
  heavy_stage,
  uneven_microbatches,
};

enum class Severity : std::uint8_t { error, warning };

/// The rule as reports spell it, such as "missing-pass".
std::string_view name(Rule rule);
/// The rule that a report spells this way, if there is one.
std::optional<Rule> rule_named(std::string_view text);
std::string_view name(Severity severity);

struct StageMicrobatch {
  Id stage = 0;
  Id mb = 0;
};

/// An arrow that a picture draws for a finding, from one step to another.
struct Arrow {
  std::pair<Id, Id> from;  ///< The step at the tail: its rank, and its index in that rank's list.
  std::pair<Id, Id> to;    ///< The step at the head: its rank, and its index in that rank's list.
  bool forward = true;     ///< At a combined step, whether the arrow is for the forward or for the backward.
};

/// One error or warning, with its evidence and where it points.
struct Finding {
  Rule rule = Rule::config;
  Severity severity = Severity::error;
  std::string message{};               ///< What is wrong, in one line.
  std::vector<std::string> details{};  ///< The evidence for the message, a line each.
  std::string hint{};                  ///< How to mend the fault, or empty.
  Id rank = none;                      ///< The rank that the finding points at, or `none`.
  Id step = none;         ///< The index in that rank's list of the step that it points at, or `none`.
  Place place{};          ///< Where the fault is in the input file.
  std::string file{};     ///< The file that `place` is in. Empty if that is the program's own.
  std::string excerpt{};  ///< The text of the line at `place`, for a caret to point into.
  std::optional<StageMicrobatch> forward{};   ///< For an assertion: the forward of the step that fails it.
  std::optional<StageMicrobatch> backward{};  ///< For an assertion: the backward of the step that fails it.
  std::optional<double> factor{};  ///< The gradient or the loss that results, divided by the right one.
  std::vector<Arrow> arrows{};
};

}  // namespace pipevet
