#pragma once

#include "schedules/layers/kinds/operation.h"
#include "sim/cost/links.h"

namespace pipevet {

/// A count of weights on one GPU, apart for the two groups of replicas that hold them.
struct WeightCount {
  double dense = 0;    ///< Weights outside the routed experts.
  double experts = 0;  ///< Weights of the routed experts.

  double total() const { return dense + experts; }
  WeightCount operator+(const WeightCount& other) const {
    return {dense + other.dense, experts + other.experts};
  }
};

/// The weights on one GPU, before any sharding among the replicas.
struct Weights {
  WeightCount all{};
  WeightCount trained{};  ///< The weights that have gradients and an optimizer's state.
  double wide = 0;        ///< The weights that stay in the model's own precision under fp8.

  void add(const kinds::Operation& operation);
  Weights operator+(const Weights& other) const {
    return {all + other.all, trained + other.trained, wide + other.wide};
  }
};

/// The data-parallel replicas of a job's weights, and how they divide them.
class Replicas {
 public:
  /// The links must outlive this.
  Replicas(const Job& job, const Links& links);

  /// One GPU's share of these weights, once they are sharded.
  double share(const WeightCount& weights) const {
    return (weights.dense / dense_.size) + (weights.experts / experts_.size);
  }
  /// Milliseconds to all-gather or reduce-scatter so many bytes for each of the dense weights, and then for
  /// each of the experts' weights.
  std::pair<double, double> gather_ms(const WeightCount& weights, double bytes) const;
  /// Milliseconds to sum one GPU's share of gradients over the copies that hybrid sharding keeps.
  double sum_copies_ms(const WeightCount& weights, double bytes) const;

 private:
  const Links& links_;
  Group dense_;
  Group experts_;
  Group copies_;
};

}  // namespace pipevet
