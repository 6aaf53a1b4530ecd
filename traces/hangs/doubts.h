#pragma once

#include "sim/verify/findings.h"
#include "traces/hangs/causes/cause.h"

/// What an observation cannot tell.
namespace pipevet::hangs {

/// Whether the dumps were taken while the job was making progress, so that a pending call need not be stuck.
bool is_moving(const Observation& observation);
/// Whether all that is known comes from the watchdogs' lines.
bool is_from_log(const Observation& observation);

/// For a log: the hang itself, with the ranks that did not time out as its suspects.
Causes find_silent_ranks(Evidence& evidence);
/// Adds to a cause what a log cannot tell, and how to get dumps.
void hedge_for_log(Cause& cause);

/// Warns of the ranks that are unknown. Where no cause was found, says why the job may be hung all the same.
void add_doubts(const Evidence& evidence, bool has_cause, Findings& findings);

}  // namespace pipevet::hangs
