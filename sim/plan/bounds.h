#pragma once

#include "sim/cost/workload.h"

/// Finds the fastest way to lay a job out on a cluster.
namespace pipevet::plan {

/// A stage's pieces, added up.
struct Load {
  /// Pieces come in the order of the backward.
  void add(const Piece& piece, bool delays);

  double forward = 0;   ///< Alone, with its traffic.
  double backward = 0;  ///< Likewise, without any weight gradients that are delayed.
  double delayed = 0;   ///< Those.
  // In a combined step, on the compute stream.
  double paired_forward = 0;
  double paired_backward = 0;
  double exchanges = 0;  ///< Of both directions, which such a step has on its other stream.
  double saved = 0;
  double largest = 0;  ///< The most that one piece saves.
  double scratch = 0;  ///< The most by which the backward exceeds what it starts with.
};

Load load_of(const Workload& workload, const Stage& stage);

/// Figures for a layout, from its stages' sums and no program.
class Bounds {
 public:
  Bounds(const Workload& workload, std::span<const Stage> stages);

  /// The engine never finds a shorter step than this, in seconds.
  double step_s() const;
  /// Near the peak, in GiB. It is exact but for combined steps, whose halves it does not interleave.
  double peak_gib() const;

 private:
  Id warmup(Id rank) const;
  Id stage_of_forward(Id rank, std::uint64_t k) const;
  Id stage_of_backward(Id rank, std::uint64_t k) const;
  double busy_ms(Id rank) const;
  double paired_ms(Id rank) const;
  double reduce_ms(Id rank) const;

  const Workload& workload_;
  const Job& job_;
  std::span<const Stage> stages_;
  std::vector<Load> loads_;
  Id pp_;
  Id vp_;
  std::uint64_t passes_;  ///< The forwards of a rank.
};

}  // namespace pipevet::plan
