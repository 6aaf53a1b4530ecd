#include "sim/verify/evaluate.h"

#include <fmt/core.h>

#include <cmath>

namespace pipevet {
namespace {

/// Whether a number might not fit in 64 bits, with as many copies of a period as an Id can count.
bool may_overflow(const Value& value) {
  const auto size = [](std::int64_t n) { return std::abs(static_cast<double>(n)); };
  return value.grows() && size(value.n) + ((size(value.slopes[0]) + size(value.slopes[1])) * none) > 0x1p62;
}

}  // namespace

using Kind = Expression::Kind;

bool Evaluator::holds(const Scope& scope) {
  scope_ = &scope;
  culprit_ = none;
  drifts_ = false;
  lists_.clear();
  return is_true(evaluate(expression_.root)) && culprit_ == none;
}

std::string Evaluator::error() const {
  return culprit_ == none ? "" : fmt::format("`{}` {}", expression_.text_of(culprit_), problem_);
}

/// Remembers the first error. Evaluation goes on with None, and its result is thrown away.
Value Evaluator::raise(Id id, const char* problem) {
  if (culprit_ == none) {
    culprit_ = id;
    problem_ = problem;
  }
  return {};
}

Value Evaluator::list_of(std::vector<std::int64_t> items) {
  const auto row = std::ranges::find(lists_, items) - lists_.begin();
  if (row == std::ssize(lists_)) lists_.push_back(std::move(items));
  return {Value::list, row};
}

// NOLINTBEGIN(misc-no-recursion): the tree is no deeper than its text, whose length is limited.
Value Evaluator::number(Id id) {
  const Value value = evaluate(id);
  if (value.kind != Value::number) {
    raise(id, value.kind == Value::nothing ? "is None, not a number" : "is not a number");
  }
  return value;
}

std::int64_t Evaluator::constant(Id id) {
  const Value value = number(id);
  drifts_ = drifts_ || value.grows();
  return value.n;
}

Value Evaluator::attribute(const Expression::Node& node) {
  const Value object = evaluate(node.left);
  if (object.kind == Value::nothing) return raise(node.left, "is None, and has no attributes");
  if (object.kind == Value::garbage) return raise(node.left, "holds the result of no pass");
  const Id value = object.attributes.at(static_cast<std::size_t>(node.value));
  if (node.value == Expression::mb) return {.kind = Value::number, .n = value, .slopes = object.slopes};
  if (node.value < Expression::shape) return Value::of(value);
  if (object.attributes[Expression::shape] == none) {
    return raise(node.left, "is not declared by its stage's block");
  }
  if (node.value == Expression::requires_grad) return Value::of(value);
  return list_of(tensors_[value].shape.value_or(std::vector<std::int64_t>()));
}

Value Evaluator::element(const Expression::Node& node) {
  const Value list = evaluate(node.left);
  const std::int64_t position = constant(node.right);
  if (list.kind != Value::list) return raise(node.left, "is not a shape");
  const std::vector<std::int64_t>& items = lists_[static_cast<std::size_t>(list.n)];
  if (position < -std::ssize(items) || position >= std::ssize(items)) {
    return raise(node.right, "is out of range");
  }
  return Value::of(*((position < 0 ? items.end() : items.begin()) + position));
}

Value Evaluator::evaluate(Id id) {
  const Expression::Node& node = expression_.nodes[id];
  const auto index = static_cast<std::size_t>(node.value);
  switch (node.kind) {
    case Kind::number: return Value::of(node.value);
    case Kind::none_literal: return {};
    case Kind::variable: return scope_->at(index);
    case Kind::attribute: return attribute(node);
    case Kind::index: return element(node);
    case Kind::list: {
      std::vector<std::int64_t> items;
      if (node.left != none) items = lists_[static_cast<std::size_t>(evaluate(node.left).n)];
      items.push_back(constant(node.right));
      return list_of(std::move(items));
    }
    case Kind::negate: return with_slopes(id, Value::of(0), number(node.left));
    case Kind::equal:
    case Kind::unequal: {
      const Value left = evaluate(node.left);
      const Value right = evaluate(node.right);
      if (left.kind == Value::number && right.kind == Value::number) compare(left, right, 0);
      return Value::truth((left == right) == (node.kind == Kind::equal));
    }
    case Kind::logical_not: return Value::truth(!is_true(evaluate(node.left)));
    case Kind::logical_and:
    case Kind::logical_or: {
      const Value left = evaluate(node.left);
      return is_true(left) == (node.kind == Kind::logical_or) ? left : evaluate(node.right);
    }
    case Kind::implies:
      if (!is_true(evaluate(node.left))) return Value::truth(true);
      premise_held_[node.left] = true;
      return evaluate(node.right);
    default: {
      const Value left = number(node.left);
      return with_slopes(id, left, number(node.right));
    }
  }
}
// NOLINTEND(misc-no-recursion)

bool Evaluator::is_true(const Value& value) {
  if (value.kind == Value::number) compare(value, Value::of(0), 0);
  return value.is_true();
}

void Evaluator::compare(const Value& a, const Value& b, int zeros_side) {
  const auto sign = [](std::int64_t x, std::int64_t y) { return (x > y ? 1 : 0) - (x < y ? 1 : 0); };
  const int side = a.n == b.n ? zeros_side : sign(a.n, b.n);
  for (const std::size_t way : {0U, 1U}) {
    const int heading = sign(a.slopes.at(way), b.slopes.at(way));
    drifts_ = drifts_ || (heading != 0 && heading != side);
  }
}

/// A sum or a multiple grows evenly if its operands do, and so do a quotient and a remainder by a divisor of
/// the slope. Anything else drifts, as does a number that might outgrow 64 bits.
Value Evaluator::with_slopes(Id id, const Value& a, const Value& b) {
  Value result = arithmetic(id, a.n, b.n);
  if (culprit_ != none || (!a.grows() && !b.grows())) return result;
  const Kind kind = expression_.nodes[id].kind;
  if (kind >= Kind::less) {
    compare(a, b, kind == Kind::less || kind == Kind::at_least ? 1 : -1);
    return result;
  }
  for (const std::size_t way : {0U, 1U}) {
    const std::int64_t of_a = a.slopes.at(way);
    const std::int64_t of_b = b.slopes.at(way);
    if (kind == Kind::multiply) {
      drifts_ = drifts_ || (a.grows() && b.grows());
      result.slopes.at(way) = (a.grows() ? arithmetic(id, of_a, b.n) : arithmetic(id, a.n, of_b)).n;
    } else if (kind == Kind::divide || kind == Kind::modulo) {
      drifts_ = drifts_ || b.grows() || (b.n != -1 && of_a % b.n != 0);
      result.slopes.at(way) = arithmetic(id, of_a, b.n).n;
    } else {
      result.slopes.at(way) = arithmetic(id, of_a, of_b).n;
    }
  }
  drifts_ = drifts_ || may_overflow(result);
  return result;
}

Value Evaluator::arithmetic(Id id, std::int64_t a, std::int64_t b) {
  const Expression::Node& node = expression_.nodes[id];
  std::int64_t result = 0;
  bool overflow = false;
  switch (node.kind) {
    case Kind::less: return Value::truth(a < b);
    case Kind::at_most: return Value::truth(a <= b);
    case Kind::greater: return Value::truth(a > b);
    case Kind::at_least: return Value::truth(a >= b);
    case Kind::add: overflow = __builtin_add_overflow(a, b, &result); break;
    case Kind::multiply: overflow = __builtin_mul_overflow(a, b, &result); break;
    case Kind::divide:
    case Kind::modulo: {
      if (b == 0) return raise(id, "divides by zero");
      overflow = b == -1 && __builtin_sub_overflow(0, a, &result);
      if (overflow) break;
      // Python rounds the quotient down, so the remainder takes the divisor's sign.
      const std::int64_t borrow = a % b != 0 && (a < 0) != (b < 0) ? 1 : 0;
      result = node.kind == Kind::divide ? (a / b) - borrow : (a % b) + (borrow * b);
      break;
    }
    default: overflow = __builtin_sub_overflow(a, b, &result);
  }
  return overflow ? raise(id, "does not fit in 64 bits") : Value::of(result);
}

}  // namespace pipevet
