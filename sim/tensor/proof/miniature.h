#pragma once

#include "sim/tensor/algebra/field.h"
#include "sim/tensor/trace/trace.h"

namespace pipevet::tensor {

/// The smallest sizes that keep a block's structure, with at least three elements in every factor and three
/// ranks on every axis. Each of these stands for a share of the real ones, and a sum weighs it by that
/// share. So the work does not grow with a size that is free.
class Miniature {
 public:
  /// If `general`, free sizes are symbols; if not, they have their given values. Fixes a size that cannot
  /// be made smaller. `sizes` must outlive it, and not change.
  Miniature(Sizes& sizes, bool general);

  const Sizes& sizes() const { return sizes_; }
  Grid grid() const;

  /// How many elements stand for a dimension of this size.
  std::size_t extent(const Size& size) const;
  std::vector<std::size_t> extents(const Shape& shape) const;
  /// The size as a number.
  Field value(const Size& size) const;
  /// How many real elements each of them stands for.
  Field weight(const Size& size) const;

  /// The size that has this value, if there is a simple one.
  std::optional<Size> express(Field value) const;

 private:
  Rational shrunk(const Size& size) const;
  /// False if it had to fix a size.
  bool grow(Sizes& sizes);

  const Sizes& sizes_;
  bool general_;
  std::vector<std::int64_t> extents_;  ///< By symbol.
  std::vector<Field> values_;
  std::vector<Field> inverses_;
};

}  // namespace pipevet::tensor
