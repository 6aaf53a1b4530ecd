#include "sim/steady/proof.h"

#include <algorithm>
#include <numeric>

#include "sim/cost/cost_table.h"
#include "sim/steady/steady.h"

namespace pipevet::steady {
namespace {

/// A proof gives up after this many steps in all, which take some seconds.
constexpr std::uint64_t most_steps = 100'000'000;
/// Without a period, it gives up after this many counts that the framework refuses.
constexpr Id most_refusals = 4096;

/// The counts that are known to be sound without being tried: from each of some counts on, every so many.
class Covered {
 public:
  explicit Covered(Id length) : cycle_(length) {}

  void add(Id first, Id stride) {
    progressions_.emplace_back(first, stride);
    cycle_ = std::min<std::uint64_t>(std::lcm(cycle_, std::uint64_t{stride}), none);
  }
  bool contains(Id microbatches) const {
    return std::ranges::any_of(progressions_,
                               [&](auto own) { return (microbatches - own.first) % own.second == 0; });
  }
  /// After how many counts the same ones are covered again, and the same ones refused.
  std::uint64_t cycle() const { return cycle_; }

 private:
  std::vector<std::pair<Id, Id>> progressions_;
  std::uint64_t cycle_;
};

/// The count at which a proof gives up if nothing has repeated.
std::uint64_t patience_of(const Period& period, Id first) {
  return std::max<std::uint64_t>(first, period.least()) + (2 * period.least()) + 64;
}

/// Any costs will do, so long as time passes: they only choose the moments at which states are compared.
Report verify_whole(const BuiltProgram& built, const Checks& checks) {
  return verify_case(built, checks, CostTable("", built.program ? built.program->stages : 0));
}

/// Without a period no count stands for another, so only a fault can be found.
Proof try_some(const AnyCount& schedule, Id first, const Checks& checks, const Observer& observe) {
  std::uint64_t steps = 0;
  Id refusals = 0;
  for (Id count = first;; ++count) {
    if (schedule.is_refused(count)) {
      observe(count, nullptr);
      if (++refusals == most_refusals) return {Proof::undecided, count};
      continue;
    }
    const BuiltProgram built = schedule.build(count);
    const Report report = verify_whole(built, checks);
    observe(count, &report);
    if (report.verdict() == Verdict::fault) return {Proof::fails, count};
    steps += report.steps;
    if (count >= patience_of(Period(), first) || steps > most_steps) return {Proof::undecided, count};
  }
}

}  // namespace

Proof prove(const AnyCount& schedule, Id first, const Checks& checks, const Observer& observe) {
  if (!schedule.period) return try_some(schedule, first, checks, observe);
  const Period& period = *schedule.period;
  const std::uint64_t regular = std::max<std::uint64_t>(period.least(), period.regular_from);
  Covered covered(period.length);
  std::uint64_t steps = 0;
  std::uint64_t settled = 0;  // The counts in a row that needed no trial.
  Id count = first;
  for (; settled < covered.cycle(); ++count) {
    const bool is_covered = covered.contains(count);
    if (is_covered || schedule.is_refused(count)) {
      if (!is_covered) observe(count, nullptr);
      if (count >= regular) ++settled;
      continue;
    }
    settled = 0;
    const BuiltProgram built = schedule.build(count);
    const Report report = verify_whole(built, checks);
    observe(count, &report);
    if (report.verdict() == Verdict::fault) return {Proof::fails, count};
    steps += report.steps;
    if (steps > most_steps) return {Proof::undecided, count, Proof::size};
    if (!period.covers(count) || count < period.least()) continue;
    if (const auto found = repetition_in(report, period, checks)) {
      covered.add(count, found->microbatches);
    } else if (count >= patience_of(period, first)) {
      const bool state_repeats = repetition_in(report, period, {checks.runtime}).has_value();
      return {Proof::undecided, count, state_repeats ? Proof::assertion : Proof::state};
    }
  }
  return {Proof::holds, count};
}

}  // namespace pipevet::steady
