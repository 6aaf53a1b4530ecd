#include "sim/verify/sweep.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <tuple>

#include "schedules/base/limits.h"
#include "schedules/base/text.h"
#include "schedules/families/catalog.h"
#include "sim/parallel.h"
#include "sim/steady/proof.h"

namespace pipevet {
namespace {

/// An open range is one case, which stands at its first value.
std::uint64_t width(const Range& range) {
  return range.is_open() ? 1 : std::uint64_t{range.last} - range.first + 1;
}

Request case_at(const Sweep& sweep, std::uint64_t index) {
  Request request = sweep.base;
  for (const Range& range : std::views::reverse(sweep.ranges)) {
    request.set(range.key, std::to_string(range.first + (index % width(range))));
    index /= width(range);
  }
  return request;
}

Request with_microbatches(Request request, Id microbatches) {
  request.microbatches = microbatches;
  return request;
}

Finding unproved(const Request& request, const steady::Proof& proof) {
  std::string_view why = "its state was not seen to repeat";
  if (proof.obstacle == steady::Proof::assertion) why = "an assertion can tell one period from the next";
  if (proof.obstacle == steady::Proof::size) why = "the programs grow too long to try them all";
  if (!period_of(request)) why = "it has no steady state";
  return {.rule = Rule::undecided,
          .severity = Severity::warning,
          .message =
              fmt::format("nothing is proved beyond {}, because {}", plural(proof.count, "microbatch"), why),
          .details = {"It was tried up to " + with_microbatches(request, proof.count).flags()},
          .hint = fmt::format("a range with an end, such as {}..{}, tries every count", request.microbatches,
                              2 * proof.count)};
}

/// What tells apart the warnings of one rule. Each runtime that would hang has a message of its own, and the
/// message for an ignored option starts with its name. The other rules' messages name steps.
std::string subject_of(const Finding& warning) {
  if (warning.rule == Rule::ignored_input) return warning.message.substr(0, warning.message.find(' '));
  return warning.rule == Rule::deadlock ? warning.message : "";
}

/// The sweep's cases, in no particular order and from any thread.
class Tally {
 public:
  void add_refused(Id index, const Request& request) {
    const std::scoped_lock lock(mutex_);
    ++result_.refused;
    smallest_refused_ = std::min(smallest_refused_, size_of(index, request));
  }

  void add_proof(Id index, const Request& request, const steady::Proof& proof, bool is_ever_taken) {
    const std::scoped_lock lock(mutex_);
    if (proof.outcome == steady::Proof::holds) ++(is_ever_taken ? result_.proved : result_.never_taken);
    if (proof.outcome == steady::Proof::undecided && is_ever_taken)
      unproved_.emplace(index, unproved(request, proof));
  }

  void add(Id index, const Request& request, const Report& report) {
    const bool failed = report.verdict() == Verdict::fault;
    const Size size = size_of(index, request);
    const std::vector<Finding> warnings = failed ? std::vector<Finding>() : report.findings.listed();

    const std::scoped_lock lock(mutex_);
    ++(failed ? result_.failed : result_.passed);
    if (failed) smallest_failed_ = std::min(smallest_failed_, size);
    result_.steps += report.steps;
    const auto is_hazard = [](const Finding& warning) { return warning.rule != Rule::ignored_input; };
    result_.warned += std::ranges::any_of(warnings, is_hazard) ? 1 : 0;
    for (const Finding& warning : warnings) {
      Seen& seen =
          warnings_.try_emplace({warning.rule, subject_of(warning)}, Seen{size, warning}).first->second;
      ++seen.cases;
      if (size < seen.smallest) seen = {size, warning, seen.cases};
    }
    if (premises_.empty()) premises_ = report.premises;
    for (const Id i : ids(count(report.premises))) {
      for (const Id node : ids(count(premises_[i]))) {
        premises_[i][node] = premises_[i][node] || report.premises[i][node];
      }
    }
  }

  SweepReport finish(const Sweep& sweep, const Checks& checks) && {
    const auto request_of = [&](const Size& size) {
      return with_microbatches(case_at(sweep, std::get<1>(size)), std::get<2>(size));
    };
    if (result_.verdict() == Verdict::ok) {
      for (auto& [size, warning, cases] : std::views::values(warnings_)) {
        if (warning.rule != Rule::ignored_input) {
          warning.details.push_back("It first occurs with " + request_of(size).flags());
        } else if (cases < result_.passed) {
          continue;  // The option has its effect in other cases.
        } else {
          result_.warned = result_.passed;
        }
        result_.findings.add(warning);
      }
      if (!unproved_.empty()) result_.findings.add(unproved_.begin()->second);
    } else {
      result_.example = request_of(result_.failed > 0 ? smallest_failed_ : smallest_refused_);
      result_.findings = verify_case(build_schedule(*result_.example, sweep.lowering), checks).findings;
    }
    warn_of_unmet_premises(checks.assertions, premises_, result_.findings);
    return std::move(result_);
  }

 private:
  /// The number of forwards, and then the index of the case and its microbatches.
  using Size = std::tuple<std::uint64_t, Id, Id>;
  static constexpr Size largest{std::numeric_limits<std::uint64_t>::max(), 0, 0};

  static Size size_of(Id index, const Request& request) {
    return {std::uint64_t{request.pp} * std::max<Id>(1, request.vp) * request.microbatches, index,
            request.microbatches};
  }

  /// A warning as the smallest case has it.
  struct Seen {
    Size smallest;
    Finding warning;
    std::uint64_t cases = 0;
  };

  std::mutex mutex_;
  SweepReport result_;
  Premises premises_;
  Size smallest_failed_ = largest;
  Size smallest_refused_ = largest;
  std::map<std::pair<Rule, std::string>, Seen> warnings_;
  std::map<Id, Finding> unproved_;  ///< By the index of the case.
};

void prove_case(const Sweep& sweep, Id index, const Checks& checks, Tally& tally) {
  const Request request = case_at(sweep, index);
  const steady::AnyCount schedule{
      period_of(request), [&](Id count) { return is_refused(with_microbatches(request, count)); },
      [&](Id count) { return build_schedule(with_microbatches(request, count), sweep.lowering); }};
  bool is_ever_taken = false;
  const steady::Proof proof =
      steady::prove(schedule, request.microbatches, checks, [&](Id count, const Report* report) {
        if (report == nullptr) return tally.add_refused(index, with_microbatches(request, count));
        is_ever_taken = true;
        tally.add(index, with_microbatches(request, count), *report);
      });
  tally.add_proof(index, request, proof, is_ever_taken);
}

}  // namespace

SweepReport verify(const Sweep& sweep, const Checks& checks, unsigned threads) {
  std::uint64_t cases = 1;
  for (const Range& range : sweep.ranges) {
    cases *= width(range);
    limits::sweep_cases.check(cases);
  }
  // The last case is the largest, so a size past the limits is refused before any work is done.
  is_refused(case_at(sweep, cases - 1));

  Tally tally;
  for_each_in_parallel(static_cast<Id>(cases), threads, [&](Id index) {
    if (std::ranges::any_of(sweep.ranges, &Range::is_open)) return prove_case(sweep, index, checks, tally);
    const Request request = case_at(sweep, index);
    if (is_refused(request)) return tally.add_refused(index, request);
    const BuiltProgram schedule = build_schedule(request, sweep.lowering);
    tally.add(index, request, verify_case(schedule, checks));
  });
  return std::move(tally).finish(sweep, checks);
}

}  // namespace pipevet
