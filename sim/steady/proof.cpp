#include "sim/steady/proof.h"

#include <algorithm>
#include <numeric>

#include "sim/cost/cost_table.h"
#include "sim/steady/steady.h"

namespace pipevet::steady {
namespace {

/// A proof gives up after this many steps in all, which take some seconds.
constexpr std::uint64_t most_steps = 100'000'000;
/// Without a period, it gives up after this many counts in a row that the framework refuses.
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

}  // namespace

/// Any costs will do, so long as time passes: they only choose the moments at which states are compared.
Proof prove(const AnyCount& schedule, Id first, const Checks& checks,
            const std::function<void(Id, const Report*)>& observe) {
  const Period period = schedule.period.value_or(Period());
  const std::uint64_t regular = std::max<std::uint64_t>(period.least(), period.regular_from);
  const std::uint64_t patience = std::max<std::uint64_t>(first, period.least()) + (2 * period.least()) + 64;
  Covered covered(period.length);
  Proof proof;
  std::uint64_t steps = 0;
  std::uint64_t settled = 0;  // The counts in a row that needed no trial.
  for (proof.count = first; settled < (schedule.period ? covered.cycle() : most_refusals); ++proof.count) {
    const Id count = proof.count;
    const bool is_covered = covered.contains(count);
    if (is_covered || schedule.is_refused(count)) {
      if (!is_covered) observe(count, nullptr);
      settled += count >= regular ? 1 : 0;
      continue;
    }
    settled = 0;
    const BuiltProgram built = schedule.build(count);
    const Report report =
        verify_case(built, checks, CostTable("", built.program ? built.program->stages : 0));
    observe(count, &report);
    if (report.verdict() == Verdict::fault) return {Proof::fails, count};
    const bool may_repeat = schedule.period && period.covers(count) && count >= period.least();
    const auto found = may_repeat ? repetition_in(report, period, checks) : std::nullopt;
    if (found) covered.add(count, found->microbatches);
    steps += built.program ? built.program->steps.size() : 0;
    if (steps > most_steps) return {Proof::undecided, count, Proof::size};
    if (!found && period.covers(count) && count >= patience) {
      const bool state_repeats = may_repeat && repetition_in(report, period, {checks.runtime});
      return {Proof::undecided, count, state_repeats ? Proof::assertion : Proof::state};
    }
  }
  if (!schedule.period) return {Proof::undecided, proof.count - 1};
  return proof;
}

}  // namespace pipevet::steady
