// NOLINTBEGIN(misc-no-recursion): the depth is limited.

#include "schedules/job/shell/arithmetic.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <utility>

#include "schedules/base/text.h"
#include "schedules/job/shell/assignment.h"

namespace pipevet::shell {
namespace {

/// A value of arithmetic, or nothing if it is not known.
using Number = std::optional<std::int64_t>;

struct Operator {
  std::string_view symbol;
  int precedence;
};

/// A symbol comes before any that is its prefix.
constexpr auto operators = std::to_array<Operator>({{"||", 1},
                                                    {"&&", 2},
                                                    {"|", 3},
                                                    {"^", 4},
                                                    {"&", 5},
                                                    {"==", 6},
                                                    {"!=", 6},
                                                    {"<<", 8},
                                                    {">>", 8},
                                                    {"<=", 7},
                                                    {">=", 7},
                                                    {"<", 7},
                                                    {">", 7},
                                                    {"+", 9},
                                                    {"-", 9},
                                                    {"**", 11},
                                                    {"*", 10},
                                                    {"/", 10},
                                                    {"%", 10}});

Number product(Number a, Number b) {
  std::int64_t result = 0;
  return !a || !b || __builtin_mul_overflow(*a, *b, &result) ? Number() : result;
}

Number power(std::int64_t base, std::int64_t exponent) {
  if (exponent < 0 || exponent > 64) return std::nullopt;
  Number result = 1;
  while (exponent-- > 0) result = product(result, base);
  return result;
}

bool compare(std::string_view symbol, std::int64_t a, std::int64_t b) {
  if (symbol == "!=") return a != b;
  return (symbol.starts_with('<') && a < b) || (symbol.starts_with('>') && a > b) ||
         (symbol.ends_with('=') && a == b);
}

/// What overflows is unknown. The divisor is not 0.
Number operate(std::string_view symbol, std::int64_t a, std::int64_t b) {
  std::int64_t result = 0;
  if (symbol == "+") return __builtin_add_overflow(a, b, &result) ? Number() : result;
  if (symbol == "-") return __builtin_sub_overflow(a, b, &result) ? Number() : result;
  if (symbol == "*" || (symbol == "/" && b == -1)) return product(a, b);
  if (symbol == "/") return a / b;
  if (symbol == "%") return b == -1 ? 0 : a % b;
  if (symbol == "**") return power(a, b);
  if (symbol == "<<") return product(a, power(2, b));
  if (symbol == ">>") return b < 0 || b > 63 ? Number() : a >> b;
  if (symbol == "&") return a & b;
  if (symbol == "|") return a | b;
  if (symbol == "^") return a ^ b;
  return compare(symbol, a, b) ? 1 : 0;
}

class Calculator {
 public:
  Calculator(std::string_view text, State& state) : state_(state), whole_(text) {}

  /// A number or a mark, or nothing if bash reports an error.
  std::optional<std::string> result() {
    const Number value = evaluate(whole_);
    if (!failed_) return text_of(value);
    if (is_certain(whole_)) return std::nullopt;
    // The error may be no more than a mark where an operator would be.
    if (assigns_later()) state_.forget_variables(doubts_in(text_of({})).front());
    return text_of({});
  }

  bool has_assigned() const { return assigned_; }

 private:
  /// A variable or an element of an array.
  struct Reference {
    std::string name;
    std::optional<std::string> subscript{};
  };

  /// Whether the operand at hand is evaluated. `&&`, `||` and `?:` skip some.
  enum class Reached : std::uint8_t { never, perhaps, surely };

  bool assigns_later() const {
    std::string rest = without_marks(unread_);
    for (const std::string_view comparison : {"==", "!=", " <=", " >="}) {
      for (auto at = rest.find(comparison); at != std::string::npos; at = rest.find(comparison)) {
        rest.erase(at, comparison.size());
      }
    }
    return has_any(rest, "=") || rest.find("++") != std::string::npos || rest.find("--") != std::string::npos;
  }

  std::string text_of(Number value) {
    if (value) return std::to_string(*value);
    return cause_ == none ? state_.unknown(fmt::format("$(({}))", whole_))
                          : state_.unknown_from(mark_of(cause_));
  }

  Number unknown_because(std::string_view text) {
    if (cause_ == none) cause_ = doubts_in(state_.unknown_from(text)).front();
    return std::nullopt;
  }

  Number error() {
    if (!std::exchange(failed_, true)) unread_ = text_;
    text_ = {};
    return std::nullopt;
  }

  Number evaluate(std::string_view text) {
    state_.spend(text.size() + 64);
    const std::string_view outer = std::exchange(text_, trim(text));
    const Number value = text_.empty() ? 0 : list();
    if (!trim(text_).empty()) error();
    text_ = failed_ ? "" : outer;
    // Unknown text may hold operators, so no operand beside it decides the result.
    return is_certain(text) ? value : unknown_because(text);
  }

  bool accept(std::string_view symbol) {
    text_ = trim(text_);
    const bool found = text_.starts_with(symbol);
    if (found) text_.remove_prefix(symbol.size());
    return found;
  }

  Number list() {
    Number value = expression();
    while (accept(",")) value = expression();
    return value;
  }

  /// Reads an operand that is evaluated only if `condition` is true, or only if it is false.
  Number guarded(Number condition, bool wanted, const std::function<Number()>& read) {
    const Reached outer = reached_;
    if (!condition) reached_ = std::min(reached_, Reached::perhaps);
    if (condition && (*condition != 0) != wanted) reached_ = Reached::never;
    const Number value = read();
    reached_ = outer;
    return value;
  }

  Number expression() {
    const NestingLevel level(state_);
    const std::string_view start = text_;
    if (const auto target = reference()) {
      for (const std::string_view symbol : {"", "+", "-", "*", "/", "%", "<<", ">>", "&", "|", "^"}) {
        if (trim(text_).starts_with("==") || !accept(fmt::format("{}=", symbol))) continue;
        if (symbol.empty()) return store(*target, expression());
        const Number before = value_of(*target);
        return store(*target, apply(symbol, before, expression()));
      }
    }
    text_ = start;
    return choice();
  }

  Number choice() {
    const NestingLevel level(state_);
    const Number condition = binary(1);
    if (!accept("?")) return condition;
    const Number yes = guarded(condition, true, [&] { return list(); });
    const Number no = accept(":") ? guarded(condition, false, [&] { return choice(); }) : error();
    if (!condition) return std::nullopt;
    return *condition != 0 ? yes : no;
  }

  Number binary(int least_precedence) {
    const NestingLevel level(state_);
    Number left = operand();
    while (true) {
      text_ = trim(text_);
      const auto* next =
          std::ranges::find_if(operators, [&](const Operator& o) { return text_.starts_with(o.symbol); });
      if (next == operators.end() || next->precedence < least_precedence) return left;
      if (starts_increment()) return error();
      accept(next->symbol);
      const auto right = [&] { return binary(next->precedence + (next->symbol == "**" ? 0 : 1)); };
      if (const bool both = next->symbol == "&&"; both || next->symbol == "||") {
        const Number second = guarded(left, both, right);
        if (left) left = apply("!=", (*left != 0) == both ? second : left, 0);
      } else {
        left = apply(next->symbol, left, right());
      }
    }
  }

  Number apply(std::string_view symbol, Number left, Number right) {
    const bool is_illegal =
        right && (symbol == "**" ? *right < 0 : is_one_of(symbol, {"/", "%"}) && *right == 0);
    if (is_illegal) return reached_ == Reached::surely || symbol == "**" ? error() : Number();
    return left && right ? operate(symbol, *left, *right) : Number();
  }

  bool starts_increment() const {
    return (text_.starts_with("++") || text_.starts_with("--")) && name_length(trim(text_.substr(2))) > 0;
  }

  Number operand() {
    const NestingLevel level(state_);
    text_ = trim(text_);
    if (starts_increment()) {
      const std::string_view symbol = text_.substr(0, 1);
      text_.remove_prefix(2);
      const auto target = reference();
      return target ? store(*target, apply(symbol, value_of(*target), 1)) : error();
    }
    if (accept("+")) return operand();
    if (accept("-")) return apply("-", 0, operand());
    if (accept("!")) return apply("==", 0, operand());
    if (accept("~")) return apply("^", -1, operand());
    if (accept("(")) {
      const Number inner = list();
      return accept(")") ? inner : error();
    }
    if (const auto target = reference()) {
      const Number value = value_of(*target);
      if (accept("++")) {
        store(*target, apply("+", value, 1));
      } else if (accept("--")) {
        store(*target, apply("-", value, 1));
      }
      return value;
    }
    return constant();
  }

  std::string_view token() const { return text_.substr(0, text_.find_first_of(" \t\n+-*/%<>=!~&|^?:()[],")); }

  std::optional<Reference> reference() {
    text_ = trim(text_);
    if (!is_name(token())) return std::nullopt;
    Reference target{std::string(token())};
    text_.remove_prefix(target.name.size());
    if (const std::size_t length = subscript_length(text_); length > 0) {
      target.subscript = text_.substr(1, length - 2);
      text_.remove_prefix(length);
      // It is evaluated once for reading and once for writing, and quotes in it are not removed.
      if (has_any(*target.subscript, "='\"$") || target.subscript->find("++") != std::string::npos ||
          target.subscript->find("--") != std::string::npos) {
        state_.refuse(fmt::format("{}[{}]", target.name, *target.subscript));
      }
    }
    return target;
  }

  Number constant() {
    std::string_view digits = token();
    if (!is_certain(digits)) {
      // Each side of an undecided condition has left a word of its own.
      for (; !is_certain(token()); text_ = trim(text_.substr(token().size()))) unknown_because(token());
      return std::nullopt;
    }
    const std::size_t length = digits.size();
    int base = digits.starts_with('0') ? 8 : 10;
    if (digits.starts_with("0x") || digits.starts_with("0X")) {
      base = 16;
      digits.remove_prefix(2);
    } else if (const std::size_t sign = digits.find('#'); sign != std::string_view::npos && base == 10) {
      base = parse_number<int>(digits.substr(0, sign)).value_or(0);
      digits.remove_prefix(sign + 1);
    }
    if (base < 2 || base > 36) return error();
    std::int64_t value = 0;
    const auto [stop, problem] =
        std::from_chars(std::to_address(digits.begin()), std::to_address(digits.end()), value, base);
    if (digits.empty() || stop != std::to_address(digits.end())) return error();
    text_.remove_prefix(length);
    return problem == std::errc() ? value : Number();
  }

  Number value_of(const Reference& source) {
    if (reached_ == Reached::never) return std::nullopt;
    const NestingLevel level(state_);
    const Variable variable = state_.read(source.name);
    const std::string text = source.subscript && !variable.untouched
                                 ? element_of(variable, *source.subscript, state_).value_or("")
                                 : state_.value_of(source.name);
    return is_certain(text) ? evaluate(text) : unknown_because(text);
  }

  Number store(const Reference& target, Number value) {
    if (reached_ == Reached::never || failed_) return value;
    assigned_ = true;
    const std::string text = text_of(reached_ == Reached::surely ? value : Number());
    assign({.name = target.name, .subscript = target.subscript, .value = text}, state_);
    return value;
  }

  State& state_;
  std::string_view whole_;
  std::string_view text_;
  std::string unread_;  ///< What was left of the text at the first error.
  Reached reached_ = Reached::surely;
  Id cause_ = none;  ///< The first doubt that made an operand unknown.
  bool failed_ = false;
  bool assigned_ = false;
};

}  // namespace

std::string calculate(std::string_view text, State& state) {
  const auto result = Calculator(text, state).result();
  if (!result) state.fail(fmt::format("it cannot evaluate {}", quote(trim(text))));
  return *result;
}

std::string calculate_condition(std::string_view text, State& state) {
  Calculator calculator(text, state);
  const auto result = calculator.result();
  if (!result && calculator.has_assigned())
    state.fail(fmt::format("it cannot evaluate {}", quote(trim(text))));
  return result ? *result : state.unknown(fmt::format("(({}))", text));
}

}  // namespace pipevet::shell

// NOLINTEND(misc-no-recursion)
