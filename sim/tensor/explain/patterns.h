#pragma once

#include "sim/tensor/proof/evaluation.h"

/// Ways in which what ranks hold can relate to a global tensor.
namespace pipevet::tensor {

/// Finds the c for which one tensor is c times another, over as many pairs as it is shown.
class Proportion {
 public:
  void add(const Cells& got, const Cells& wanted);
  /// Nothing if there is none, or if all that was wanted is zero.
  std::optional<Field> factor() const { return holds_ ? factor_ : std::nullopt; }

 private:
  std::optional<Field> factor_;
  bool holds_ = true;
};

/// Looks elements up in a global tensor by their fingerprints.
class Atlas {
 public:
  Atlas(const Cells& global, Extents extents);

  /// A fraction c such that each element that is not zero is c times one of the global tensor.
  std::optional<Field> scale_of(const Cells& local) const;
  /// The global indices along a dimension that a local tensor has, on its line through one element.
  /// Empty if that cannot be told.
  std::vector<std::size_t> indices(const Cells& local, const Extents& extents, Id dim,
                                   std::size_t element = 0) const;

 private:
  using Place = std::pair<Field, std::size_t>;
  std::span<const Place> places_of(Field cell) const;

  Extents extents_;
  std::vector<Place> places_;  ///< Sorted.
};

/// Every set of these axes, the smallest first.
std::vector<Axes> subsets(const Axes& axes);

/// "0, 1, 6 and 7", or "0-1023 and 3072-4095", from each run's first index and length.
std::string runs_text(const std::vector<std::pair<std::int64_t, std::int64_t>>& runs);
/// The same for elements of the miniature, along a dimension of this size.
std::string indices_text(const std::vector<std::size_t>& indices, const Size& extent,
                         const Miniature& miniature);

/// Whether a dimension counts tokens or samples. Those are the ones that no parameter has.
bool counts_tokens(const Dim& dim, const Traces& mesh);

}  // namespace pipevet::tensor
