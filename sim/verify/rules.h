#pragma once

#include "sim/analysis.h"
#include "sim/graph/local_order.h"
#include "sim/verify/findings.h"

/// The families of rules, a file each. docs/rules.md describes them for users.
namespace pipevet {

/// Reports missing-pass and duplicate-pass, and passes that contradict the program's header.
void check_pass_counts(const Analysis& analysis, Findings& findings);
/// Reports the findings that a capture made itself, once each however many ranks have them.
void report_notes(const Program& program, Findings& findings);
/// Reports what a capture found in the values that it computed. After a hang or a race those mean nothing,
/// so it reports none if there is an error already.
void report_values(const Program& program, Findings& findings);
/// Reports unmatched-p2p and message-mismatch.
void check_messages(const Analysis& analysis, Findings& findings);
/// Reports collective-mismatch.
void check_collectives(const Analysis& analysis, Findings& findings);
/// Reports wrong-tensor for each pass that reads something other than its neighbouring stage's result.
void check_tensors(const Analysis& analysis, Findings& findings);
/// Reports a deadlock for the cycles of waits that the timeline stops at.
void check_deadlocks(const Analysis& analysis, Findings& findings);
/// Warns of hangs under other runtimes. For a program that hangs, says under which runtimes it would not.
void check_other_runtimes(const Analysis& analysis, Findings& findings);
/// ignored-input, for each part of the runtime that can make no difference to the program.
void check_runtime_applies(const Analysis& analysis, Findings& findings);

/// One rank of an analysis, with the order that it imposes on its own steps.
struct RankView {
  const Analysis& analysis;
  Id rank;
  const LocalOrder& order;

  Ids steps() const { return analysis.program.ranks[rank].steps; }
};

/// Reports pass-order: a backward that its rank does not order after its forward, or a W after its I.
void check_pass_order(const RankView& view, Findings& findings);
/// Reports missing-wait, race and use-after-free, and reads of what was never written.
void check_buffers(const RankView& view, Findings& findings);
/// Reports grad-scale, for a program that has reduce_grad steps.
void check_reductions(const RankView& view, Findings& findings);

}  // namespace pipevet
