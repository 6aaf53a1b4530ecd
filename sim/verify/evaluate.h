#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "schedules/ir/program.h"
#include "sim/verify/expression.h"

namespace pipevet {

/// The value of an assertion, or of a part of one.
struct Value {
  enum Kind : std::uint8_t {
    nothing,  ///< Python's None.
    number,   ///< An integer, or a truth value as 0 or 1.
    pass,     ///< A forward or a backward.
    tensor,   ///< A tensor, whose attributes are those of the pass that made it.
    garbage,  ///< A tensor that no pass made.
    list,     ///< A list of integers, such as a shape.
  };

  Kind kind = nothing;
  std::int64_t n = 0;  ///< A number's value. For a list, an index that equal lists share.
  /// The attributes of a pass or a tensor, indexed by Expression::Attribute. A shape is a row of
  /// Program::tensors.
  std::array<Id, 5> attributes{};
  /// How much a number, or the microbatch of a pass or a tensor, grows each time that the program is made
  /// longer in either of two ways.
  std::array<std::int64_t, 2> slopes{};

  static Value of(std::int64_t n) { return {number, n}; }
  static Value truth(bool holds) { return of(holds ? 1 : 0); }
  bool is_true() const { return kind != nothing && (kind != number || n != 0); }
  bool grows() const { return slopes[0] != 0 || slopes[1] != 0; }
  bool operator==(const Value& other) const {
    return kind == other.kind && n == other.n && attributes == other.attributes;
  }
};

/// The values of the variables at one step, indexed by Expression::Variable.
using Scope = std::array<Value, Expression::input_tensor_grad + 1>;

/// Evaluates one expression in one scope after another, as Python would.
class Evaluator {
 public:
  Evaluator(const Expression& expression, const std::vector<TensorType>& tensors)
      : expression_(expression), tensors_(tensors), premise_held_(expression.nodes.size()) {}

  /// Whether the expression is true in a scope. It is false also where Python would raise.
  bool holds(const Scope& scope);
  /// The error that Python would have raised in the latest evaluation, or empty.
  std::string error() const;
  /// Whether the latest evaluation might have gone another way, had its numbers grown along their slopes.
  bool drifts() const { return drifts_; }
  /// For each node of the expression, whether it is the premise of an `implies` and has been true in any
  /// scope.
  const std::vector<bool>& premise_held() const { return premise_held_; }

 private:
  Value evaluate(Id id);
  Value attribute(const Expression::Node& node);
  Value element(const Expression::Node& node);
  Value list_of(std::vector<std::int64_t> items);
  Value arithmetic(Id id, std::int64_t a, std::int64_t b);
  Value with_slopes(Id id, const Value& a, const Value& b);
  Value number(Id id);
  /// A number that must not grow, as an index or in a list.
  std::int64_t constant(Id id);
  bool is_true(const Value& value);
  /// Notes a drift if `a - b` could leave the side of 0 on which it is. 0 itself counts as `zeros_side`,
  /// which is -1 or 1, or else 0 for a side of its own.
  void compare(const Value& a, const Value& b, int zeros_side);
  /// Notes that a node fails, if it is the first to, and returns None.
  Value raise(Id id, const char* problem);

  const Expression& expression_;
  const std::vector<TensorType>& tensors_;
  /// The distinct lists of the current evaluation, indexed by Value::n.
  std::vector<std::vector<std::int64_t>> lists_;
  const Scope* scope_ = nullptr;
  std::vector<bool> premise_held_;
  bool drifts_ = false;
  Id culprit_ = none;         ///< The first node that failed in the latest evaluation, or `none`.
  const char* problem_ = "";  ///< What is wrong with `culprit_`, in the words that follow its text.
};

}  // namespace pipevet
