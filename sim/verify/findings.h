#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "schedules/base/finding.h"
#include "schedules/ir/program.h"

namespace pipevet {

/// The overall answer of a command. Each value is also the command's exit status.
enum class Verdict : std::uint8_t { ok, fault, invalid, undecided };
std::string_view name(Verdict verdict);

/// The arrow from one step of a program to another.
inline Arrow arrow_between(const Program& program, Id from, Id to, bool forward = true) {
  return {
      {program.rank_of(from), program.index_of(from)}, {program.rank_of(to), program.index_of(to)}, forward};
}

/// Sets a finding's rank, step and place in the input to those of a step.
void point_at(Finding& finding, const Program& program, Id step);

/// Collects findings. It keeps the first few of each rule and counts the rest, whose text is never built.
class Findings {
 public:
  using Kind = std::pair<Severity, Rule>;

  void add(Finding finding);

  /// Reports an error at a step, or at `none`. `write(finding)` fills in the words, and is called only if the
  /// finding is kept.
  template <class Write>
  void error(Rule rule, const Program& program, Id step, Write write) {
    error_if(program.is_sure(step), rule, program, step, write);
  }
  /// Reports an error that rests on more than its own step. If a capture is not `sure` of those steps, it
  /// becomes a warning, or after an exception is dropped as a mere consequence.
  template <class Write>
  void error_if(bool sure, Rule rule, const Program& program, Id step, Write write) {
    if (sure) return report({Severity::error, rule}, program, step, write);
    if (program.capture.has_raised()) return;
    report({Severity::warning, rule}, program, step, [&](Finding& f) {
      write(f);
      f.details.emplace_back("This may come from what the capture could not follow.");
    });
  }
  /// Reports a warning at a step, or at `none`. `write(finding)` fills in the words, and is called only if
  /// the finding is kept.
  template <class Write>
  void warning(Rule rule, const Program& program, Id step, Write write) {
    report({Severity::warning, rule}, program, step, write);
  }

  /// Adds a line to the details of the first deadlock or unmatched-p2p, if there is one.
  void add_to_hang(std::string_view line);

  /// Gives every deadlock and wrong-tensor this hint, unless a pass is missing, repeated or out of order.
  void hint_for_messages(const std::string& hint);

  /// The findings that were kept, with errors before warnings, and causes before what they tend to cause.
  std::vector<Finding> listed() const;
  /// For each severity and rule, the number of findings that were only counted.
  const std::map<Kind, std::uint64_t>& omitted() const { return omitted_; }
  /// The number of findings of a severity, listed or omitted.
  std::uint64_t total(Severity severity) const;
  Verdict verdict() const;

 private:
  template <class Write>
  void report(Kind kind, const Program& program, Id step, Write write) {
    const Id rank = step == none ? none : program.rank_of(step);
    if (repeats_line(kind, program, step) || !admit(kind, rank)) return;
    Finding finding{.rule = kind.second, .severity = kind.first};
    if (step != none) point_at(finding, program, step);
    write(finding);
    kept_.push_back(std::move(finding));
  }

  /// Whether a captured script's line has a finding of this kind already. If so, counts this one as omitted.
  bool repeats_line(Kind kind, const Program& program, Id step);
  /// Whether one more finding of this kind on this rank is kept. If it is not, counts it as omitted.
  bool admit(Kind kind, Id rank);

  std::vector<Finding> kept_;
  std::map<Kind, std::vector<Id>> ranks_;  ///< For each kind, the rank of each finding that was kept.
  std::map<Kind, std::uint64_t> omitted_;
  std::set<std::pair<Kind, std::string>> lines_;  ///< The `file:line` of each finding in a captured script.
};

}  // namespace pipevet
