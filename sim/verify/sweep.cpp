#include "sim/verify/sweep.h"

#include <algorithm>
#include <mutex>
#include <tuple>

#include "schedules/catalog.h"
#include "schedules/limits.h"
#include "sim/parallel.h"

namespace pipevet {
namespace {

std::uint64_t width(const Range& range) { return std::uint64_t{range.last} - range.first + 1; }

Request case_at(const Sweep& sweep, std::uint64_t index) {
  Request request = sweep.base;
  for (const Range& range : std::views::reverse(sweep.ranges)) {
    request.set(range.key, std::to_string(range.first + (index % width(range))));
    index /= width(range);
  }
  return request;
}

/// The sweep's cases, in no particular order and from any thread.
class Tally {
 public:
  void add(Id index, const Request& request, bool refused, const Schedule& schedule, const Report& report) {
    const bool failed = report.verdict() == Verdict::fault;
    // Failures first, then warnings, then clean cases, then refusals; within each, the smallest.
    int interest = report.findings.total(Severity::warning) > 0 ? 1 : 2;
    if (failed || refused) interest = failed ? 0 : 3;
    const Key key{interest, std::uint64_t{request.pp} * std::max<Id>(1, request.vp) * request.microbatches,
                  index};

    const std::scoped_lock lock(mutex_);
    result_.refused += refused ? 1 : 0;
    if (!refused) ++(failed ? result_.failed : result_.passed);
    if (schedule.program) result_.steps += schedule.program->total_steps();
    best_ = std::min(best_, key);
    if (premises_.empty()) premises_ = report.premises;
    for (const Id i : ids(count(report.premises))) {
      for (const Id node : ids(count(premises_[i])))
        premises_[i][node] = premises_[i][node] || report.premises[i][node];
    }
  }

  SweepReport finish(const Sweep& sweep, const Checks& checks) && {
    const Request request = case_at(sweep, std::get<2>(best_));
    const Schedule schedule = build_schedule(request, sweep.lowering);
    if (result_.verdict() == Verdict::undecided) {
      for (const Finding& finding : schedule.findings) result_.findings.add(finding);
    } else {
      result_.findings = verify_case(schedule, checks).findings;
    }
    if (std::get<0>(best_) != 2) result_.example = request;
    warn_of_unmet_premises(checks.assertions, premises_, result_.findings);
    return std::move(result_);
  }

 private:
  using Key = std::tuple<int, std::uint64_t, Id>;

  std::mutex mutex_;
  SweepReport result_;
  Premises premises_;
  Key best_{4, 0, 0};
};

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
    const Request request = case_at(sweep, index);
    const bool refused = is_refused(request);
    const Schedule schedule = refused ? Schedule{} : build_schedule(request, sweep.lowering);
    tally.add(index, request, refused, schedule, verify_case(schedule, checks));
  });
  return std::move(tally).finish(sweep, checks);
}

}  // namespace pipevet
