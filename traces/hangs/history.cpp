#include "traces/hangs/history.h"

#include <algorithm>
#include <span>
#include <tuple>

namespace pipevet::hangs {
namespace {

/// Older calls are not looked at, because the search can take the square of their number.
constexpr Id most_calls = 20'000;
/// The most calls that one departure may drop or add.
constexpr Id most_changed = 16;

using Tokens = std::vector<Id>;

/// A number for each call, which is equal for calls that are alike.
Tokens tokens_of(const Window& window, Id first, bool with_sizes) {
  std::map<std::tuple<Id, Id, Id, bool, Id, std::int64_t, std::int64_t>, Id> known;
  Tokens tokens;
  for (const Call& call : std::views::drop(window.calls, first)) {
    const std::tuple key(call.group, call.name, call.peer, call.batched, call.dtype, with_sizes ? call.in : 0,
                         with_sizes ? call.out : 0);
    tokens.push_back(known.try_emplace(key, count(known)).first->second);
  }
  return tokens;
}

/// A stretch in which each token equals the one a period before it.
struct Repeat {
  Id period = 0;
  Id length = 0;
  Id end = 0;
};

/// Layers and microbatches repeat too, but only within a step, so the step's own repeat is the longest.
Repeat longest_repeat(const Tokens& tokens) {
  const Id size = count(tokens);
  Repeat best;
  for (Id period = 1; period + std::max(period, best.length) <= size; ++period) {
    const auto repeats = [&](Id i) { return tokens[i] == tokens[i - period]; };
    // A stretch that is long enough to count covers one of these probes.
    for (Id probe = period; probe < size; probe += std::max(period, best.length)) {
      if (!repeats(probe)) continue;
      Id begin = probe;
      while (begin > period && repeats(begin - 1)) --begin;
      while (probe < size && repeats(probe)) ++probe;
      if (probe - begin >= period && probe - begin > best.length) best = {period, probe - begin, probe};
    }
  }
  return best;
}

/// The smallest change at the end of a repeat after which the tokens go on as they did a period before.
std::optional<Departure> departure_at(const Tokens& tokens, const Repeat& repeat, Id first) {
  const Id at = repeat.end;
  const Id left = count(tokens) - at;
  const auto actual = [&](Id i) { return tokens[at + i]; };
  const auto usual = [&](Id i) { return tokens[at - repeat.period + (i % repeat.period)]; };
  const auto try_change = [&](Id made, Id expected) -> std::optional<Departure> {
    if (made > left || expected > repeat.period) return std::nullopt;
    const bool is_reordered =
        made == expected && std::ranges::is_permutation(std::span(tokens).subspan(at, made),
                                                        std::span(tokens).subspan(at - repeat.period, made));
    // Anything at all could be called a change if no calls after it had to fit.
    if (left - made + (is_reordered ? 4 : 1) < std::max(made, expected)) return std::nullopt;
    if (!std::ranges::all_of(ids(left - made),
                             [&](Id i) { return actual(made + i) == usual(expected + i); })) {
      return std::nullopt;
    }
    Departure::Change change = is_reordered ? Departure::reordered : Departure::replaced;
    if (made == 0 || expected == 0) change = made == 0 ? Departure::left_out : Departure::added;
    const Id here = first + at;
    return Departure{change, ids(here, here + made),
                     ids(here - repeat.period, here - repeat.period + expected)};
  };
  for (const Id size : ids(1, std::clamp<Id>(repeat.period / 4, 4, most_changed) + 1)) {
    for (const auto& [made, expected] : {std::pair(0U, size), {size, size}, {size, 0U}}) {
      if (const auto departure = try_change(made, expected)) return departure;
    }
  }
  return std::nullopt;
}

}  // namespace

History history_of(const Window& window) {
  if (window.coverage < Coverage::latest) return {};
  const Id first = count(window.calls) - std::min(count(window.calls), most_calls);
  // Sizes change from step to step where sequences or the loads of experts do.
  for (const bool with_sizes : {true, false}) {
    const Tokens tokens = tokens_of(window, first, with_sizes);
    const Repeat repeat = longest_repeat(tokens);
    const Id covered = repeat.period + repeat.length;
    if (covered < (repeat.period == 1 ? 16U : 6U) || covered < count(tokens) / 3) continue;
    History history{repeat.period, covered / repeat.period};
    if (repeat.end == count(tokens)) return history;
    history.departure = departure_at(tokens, repeat, first);
    if (!history.departure) continue;
    const Ids made = history.departure->made;
    // An added call that has ended found partners, as one that is made only between steps does.
    const bool was_met =
        history.departure->change == Departure::added && !window.calls[made.front()].is_pending();
    const bool may_be_loop = window.coverage != Coverage::whole || repeat.period < 4;
    history.departure->is_doubtful = may_be_loop && (was_met || *made.end() + 2 > window.calls.size());
    return history;
  }
  return {};
}

}  // namespace pipevet::hangs
