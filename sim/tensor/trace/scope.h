#pragma once

#include "sim/tensor/trace/tape.h"

namespace pipevet::tensor {

/// An input or a parameter on one rank.
struct Leaf {
  Id node = none;
  Id grad = none;
  Id produced = none;  ///< As in a Claim.
};

/// The variables of one rank, and what expressions give there. Misuse throws InvalidInput, and what would
/// go wrong in the real code throws Fault. Either is about the tape's term.
class Scope {
 public:
  Scope(Tape& tape, Names names) : tape_(tape), block_(tape.world().block), names_(std::move(names)) {}

  Tape& tape() const { return tape_; }
  Names& names() { return names_; }
  /// By row of the block's `tensors`.
  std::map<Id, Leaf>& leaves() { return leaves_; }

  Value evaluate(Id term);
  bool holds(Id term);
  /// Those of a list, or the rows of a tensor.
  std::vector<Value> items_of(const Value& value);
  /// The input or parameter that a value is.
  static Id declared(const Value& value);

 private:
  Value compute(const Term& term, Id id, std::vector<Value>& operands);
  Value lookup(const Term& term);
  Value attribute(const Term& term, const Value& object);
  Value element(const Value& object, const Value& index);
  void record(Id term, const Value& value, const std::vector<Value>& operands);

  Tape& tape_;
  const Block& block_;
  Names names_;
  std::map<Id, Leaf> leaves_;
};

/// The value in the form that is needed. `what` names it in the error if it has another.
Size as_number(const Value& value, std::string_view what);
std::int64_t as_integer(Tape& tape, const Value& value, std::string_view what);
Id as_tensor(Tape& tape, const Value& value, std::string_view what);
const std::vector<Value>& as_list(const Value& value, std::string_view what);
Axes as_axes(const Value& value);
Shape as_shape(const Value& value);
std::string as_device(const Value& value);
/// A position, counted from either end, or the name of a size.
Id as_dim(Tape& tape, const Value& value, const Shape& shape);

}  // namespace pipevet::tensor
