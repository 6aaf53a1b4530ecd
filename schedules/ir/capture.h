#pragma once

#include <optional>
#include <string>
#include <vector>

#include "schedules/base/finding.h"
#include "schedules/base/table.h"

namespace pipevet {

/// What was measured on the real values of a script whose ranks ran together.
struct Values {
  Id checked = 0;            ///< The parameters whose gradients are the loss's derivative.
  double factor = 1;         ///< Those gradients, divided by the derivative of the ranks' mean loss.
  Id compared = 0;           ///< The parameters whose gradients equal those of a run in another layout.
  double largest_error = 0;  ///< The largest relative error among all of those gradients.
  Id stopped_after = 0;      ///< The optimizer steps after which the script was stopped, or 0 if it ended.
  /// What is wrong or undecided about the values. Unlike a note, none of these puts a step in doubt.
  std::vector<Finding> findings;
};

/// What is known of a program that was recorded from real code, beside its steps.
struct Capture {
  Strings sites;        ///< For each step, the `file:line` that issued it. Empty if no step has one.
  std::string runtime;  ///< The value of `--runtime` that the code asks for, or empty.
  /// The findings that the capture made itself. An `exception` or an `undecided` puts its rank's steps in
  /// doubt, from its own step on: they are cut short, or rest on a value that was made up.
  std::vector<Finding> notes;
  /// For each rank, the index of its first step that is in doubt, or `none`. Empty if no rank has one.
  std::vector<Id> doubts;
  std::optional<Values> values;  ///< Nothing if a schedule was captured over a stand-in model.

  /// Sets `doubts` from `notes`. Every rank that a note names must be below `ranks`.
  void derive_doubts(Id ranks);
  /// Whether the captured code raised an exception on any rank.
  bool has_raised() const;
};

/// Points a finding at a site, which is `file:line` or a file alone. An empty site changes nothing.
void move_to(Finding& finding, std::string_view site);

}  // namespace pipevet
