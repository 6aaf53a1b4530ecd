#include "schedules/base/finding.h"

namespace pipevet {

std::string_view name(Rule rule) {
  switch (rule) {
    case Rule::config: return "config";
    case Rule::exception: return "exception";
    case Rule::shape: return "shape";
    case Rule::device: return "device";
    case Rule::duplicate_pass: return "duplicate-pass";
    case Rule::missing_pass: return "missing-pass";
    case Rule::pass_order: return "pass-order";
    case Rule::rank_stopped: return "rank-stopped";
    case Rule::unmatched_p2p: return "unmatched-p2p";
    case Rule::collective_mismatch: return "collective-mismatch";
    case Rule::wrong_tensor: return "wrong-tensor";
    case Rule::message_mismatch: return "message-mismatch";
    case Rule::deadlock: return "deadlock";
    case Rule::hang: return "hang";
    case Rule::missing_wait: return "missing-wait";
    case Rule::use_after_free: return "use-after-free";
    case Rule::race: return "race";
    case Rule::token_layout: return "token-layout";
    case Rule::not_finite: return "not-finite";
    case Rule::stale_grad: return "stale-grad";
    case Rule::wrong_loss: return "wrong-loss";
    case Rule::placement: return "placement";
    case Rule::grad_scale: return "grad-scale";
    case Rule::wrong_grad: return "wrong-grad";
    case Rule::assertion: return "assertion";
    case Rule::out_of_memory: return "out-of-memory";
    case Rule::run: return "run";
    case Rule::undecided: return "undecided";
    case Rule::ignored_input: return "ignored-input";
    case Rule::slow_rank: return "slow-rank";
    case Rule::slow_link: return "slow-link";
    case Rule::late_receive: return "late-receive";
    case Rule::late_send: return "late-send";
    case Rule::slow_pass: return "slow-pass";
    case Rule::heavy_stage: return "heavy-stage";
    case Rule::uneven_microbatches: return "uneven-microbatches";
  }
  return {};
}

std::optional<Rule> rule_named(std::string_view text) {
  for (const Id number : ids(static_cast<Id>(Rule::uneven_microbatches) + 1)) {
    if (name(static_cast<Rule>(number)) == text) return static_cast<Rule>(number);
  }
  return std::nullopt;
}

std::string_view name(Severity severity) { return severity == Severity::error ? "error" : "warning"; }

}  // namespace pipevet
