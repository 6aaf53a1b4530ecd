#pragma once

#include "sim/analysis.h"
#include "sim/graph/local_order.h"
#include "sim/verify/findings.h"

/// The families of rules, a file each. docs/rules.md describes them for users.
namespace pipevet {

/// missing-pass and duplicate-pass, and passes that contradict the program's header.
void check_pass_counts(const Analysis& analysis, Findings& findings);
/// unmatched-p2p and message-mismatch.
void report_notes(const Program& program, Findings& findings);
void check_messages(const Analysis& analysis, Findings& findings);
/// collective-mismatch.
void check_collectives(const Analysis& analysis, Findings& findings);
/// wrong-tensor, for what passes read.
void check_tensors(const Analysis& analysis, Findings& findings);
/// deadlock.
void check_deadlocks(const Analysis& analysis, Findings& findings);
/// Warns of hangs under other runtimes; or, for a program that hangs, says under which it would not.
void check_other_runtimes(const Analysis& analysis, Findings& findings);

/// One rank, with the order of its own steps.
struct RankView {
  const Analysis& analysis;
  Id rank;
  const LocalOrder& order;

  Ids steps() const { return analysis.program.ranks[rank].steps; }
};

/// pass-order.
void check_pass_order(const RankView& view, Findings& findings);
/// missing-wait, race and use-after-free, and reads of what was never written.
void check_buffers(const RankView& view, Findings& findings);
/// grad-scale, for a program that has reduce_grad steps.
void check_reductions(const RankView& view, Findings& findings);

}  // namespace pipevet
