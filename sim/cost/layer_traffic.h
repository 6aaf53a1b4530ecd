#pragma once

#include "sim/cost/kernel_times.h"
#include "sim/cost/layer_cost.h"

namespace pipevet {

/// Prices the collectives of a layer, as far as no compute hides them. Its arguments must outlive it.
class LayerTraffic {
 public:
  using Node = LayerCost::Node;

  LayerTraffic(const Job& job, const Gpu& gpu, const Links& links) : job_(job), gpu_(gpu), links_(links) {}

  /// Tensor parallelism's traffic in a layer, beside products whose forward takes so long.
  Node tensor(const kinds::Listing& listing, double products_ms) const;
  Node tensor_of_embedding() const;
  Node tensor_of_loss() const;
  /// Context parallelism's traffic in a layer, beside this core of attention.
  Node context(const kinds::Listing& listing, const OpCost& core) const;
  /// A dispatch or a combine of tokens that take `bytes` before they are copied, beside these shared experts.
  Node experts(double bytes, const OpCost& shared) const;
  /// The traffic of the same tokens among the experts' tensor ranks.
  Node expert_tensor(double bytes) const;
  /// FSDP's traffic for a layer with these weights, beside all else that the layer does.
  Node shards(const Weights& weights, const OpCost& layer) const;

 private:
  double beside(double traffic, double compute) const;
  double tensor_ms(double bytes) const { return links_.gather({job_.mesh.tp, 1}, bytes); }
  double gathered_bytes() const { return hidden_bytes(job_) * (job_.sequence_parallel ? job_.mesh.tp : 1); }
  double exchange_ms(double bytes) const;

  const Job& job_;
  const Gpu& gpu_;
  const Links& links_;
};

}  // namespace pipevet
