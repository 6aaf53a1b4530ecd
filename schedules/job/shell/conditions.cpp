// The conditions of `[ ]` and `[[ ]]`.
// NOLINTBEGIN(misc-no-recursion): the depth is limited.

#include <fmt/ranges.h>
#include <fnmatch.h>

#include <algorithm>
#include <span>

#include "schedules/job/shell/state.h"

namespace pipevet::shell {
namespace {

std::string_view symbol_of(std::string_view comparison) {
  static const std::map<std::string_view, std::string_view> symbols{
      {"-eq", "=="}, {"-ne", "!="}, {"-lt", "<"}, {"-le", "<="}, {"-gt", ">"}, {"-ge", ">="}};
  const auto found = symbols.find(comparison);
  return found == symbols.end() ? "" : found->second;
}

bool is_binary(std::string_view word) {
  const auto others = {"=", "==", "!=", "=~", "<", ">", "-nt", "-ot", "-ef"};
  return !symbol_of(word).empty() || std::ranges::find(others, word) != others.end();
}

class Tester {
 public:
  Tester(std::span<const std::string> words, bool extended, State& state)
      : all_(words), words_(words), extended_(extended), state_(state) {}

  Truth result() {
    if (words_.empty()) return {false};
    const Truth truth = joined(true);
    if (words_.empty()) return truth;
    // The shell reports an error, which counts as false.
    const bool known =
        std::ranges::all_of(all_, [&](const std::string& word) { return state_.settled(word).has_value(); });
    return known && !extended_ ? Truth{false} : unknown();
  }

 private:
  Truth unknown() {
    const std::string what = fmt::format("[ {} ]", without_marks(fmt::to_string(fmt::join(all_, " "))));
    return state_.undecided(state_.doubt(Doubt::value, what));
  }

  const std::string& take() {
    const std::string& word = words_.front();
    words_ = words_.subspan(1);
    return word;
  }

  bool accept(std::string_view word) { return !words_.empty() && words_.front() == word && !take().empty(); }

  /// One certain term that is true decides an `any`, and one that is false decides the opposite.
  Truth joined(bool any) {
    Truth whole{!any};
    for (bool more = true; more; more = accept(any ? "||" : "&&") || accept(any ? "-o" : "-a")) {
      const Truth next = any ? joined(false) : term();
      const bool decided = whole.doubt == none && whole.holds == any;
      if (!decided && (next.doubt != none || next.holds == any)) whole = next;
    }
    return whole;
  }

  Truth term() {
    const Deeper deeper(state_);
    if (words_.empty()) return unknown();
    if (words_.size() >= 3 && is_binary(words_[1])) {
      const std::string& left = take();
      const std::string& symbol = take();
      return binary(left, symbol, take());
    }
    if (accept("!")) {
      const Truth inner = term();
      return {!inner.holds, inner.doubt};
    }
    if (accept("(")) {
      const Truth inner = joined(true);
      return accept(")") ? inner : unknown();
    }
    const std::string& first = take();
    if (first.size() != 2 || !first.starts_with('-') || words_.empty()) return filled(first, true);
    const std::string& subject = take();
    if (first == "-v") return {state_.variables.contains(subject)};
    // The rest ask about the files of another machine.
    return first == "-n" || first == "-z" ? filled(subject, first == "-n") : unknown();
  }

  Truth filled(const std::string& text, bool wanted) const {
    const auto plain = state_.settled(text);
    return plain ? Truth{plain->empty() != wanted} : state_.undecided(text);
  }

  Truth binary(const std::string& left, const std::string& symbol, const std::string& right) {
    const auto a = state_.settled(left);
    const auto b = state_.settled(right);
    if (!a || !b) return state_.undecided(left + right);
    if (const std::string_view numeric = symbol_of(symbol); !numeric.empty()) {
      if (!extended_ && (a->empty() || b->empty())) return {false};  // An error, which counts as false.
      const std::string value = calculate(
          fmt::format("({}) {} ({})", a->empty() ? "0" : *a, numeric, b->empty() ? "0" : *b), state_);
      return is_certain(value) ? Truth{value == "1"} : state_.undecided(value);
    }
    if (symbol == "=" || symbol == "==" || symbol == "!=") {
      return {(extended_ ? matches(*a, *b) : a == b) != (symbol == "!=")};
    }
    const bool is_literal = symbol == "=~" && b->find_first_of(".[]()*+?^$|\\{}") == std::string::npos;
    return is_literal ? Truth{a->find(*b) != std::string::npos} : unknown();
  }

  std::span<const std::string> all_;
  std::span<const std::string> words_;
  bool extended_;
  State& state_;
};

}  // namespace

Truth decide(const std::vector<std::string>& words, bool extended, State& state) {
  return Tester(words, extended, state).result();
}

bool matches(const std::string& text, const std::string& pattern) {
  return fnmatch(pattern.c_str(), text.c_str(), 0) == 0;
}

}  // namespace pipevet::shell

// NOLINTEND(misc-no-recursion)
