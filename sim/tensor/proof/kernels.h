#pragma once

#include <span>
#include <vector>

#include "sim/tensor/algebra/field.h"
#include "sim/tensor/trace/trace.h"

/// Arithmetic on the elements of tensors, in row-major order.
namespace pipevet::tensor {

using Cells = std::vector<Field>;
using Extents = std::vector<std::size_t>;

std::size_t product(std::span<const std::size_t> extents);

/// A tensor as seen along one dimension.
struct Along {
  Along(const Extents& extents, Id dim)
      : outer(product(std::span(extents).first(dim))),
        length(extents[dim]),
        inner(product(std::span(extents).subspan(dim + 1))) {}

  /// The place of an element of a line along the dimension, and all of that line.
  std::size_t at(std::size_t line, std::size_t element) const {
    return (((line / inner * length) + element) * inner) + (line % inner);
  }
  Cells line(const Cells& cells, std::size_t line) const;

  std::size_t outer;
  std::size_t length;
  std::size_t inner;
};

/// Adds `length` elements of a dimension, from `from_start`, to those of another tensor from `to_start`.
void add_run(const Cells& from, const Along& source, std::size_t from_start, Cells& to, const Along& target,
             std::size_t to_start, std::size_t length);

void add_scaled(Cells& to, const Cells& from, Field factor);

/// `extents` is by label. `b` has one element where there is no second operand.
Cells contract(const op::Contract& labels, const std::map<Id, std::size_t>& extents, const Cells& a,
               const Cells& b);

/// A max or a min: it does not depend on order, grouping or repeats, and nothing else is assumed of it.
Field extreme_of(Cells values, Move::Reduction which);

}  // namespace pipevet::tensor
