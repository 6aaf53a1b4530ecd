#pragma once

#include "sim/cost/layer_traffic.h"

namespace pipevet {

/// What becomes of all the activations that a layer saves.
enum class Saving : std::uint8_t { kept, recomputed, offloaded };

/// Prices the listings of a job's layers: their operations, the traffic between GPUs, and the host's time.
/// Its arguments must outlive it.
class LayerPricer {
 public:
  LayerPricer(const Job& job, const Gpu& gpu, const KernelTimes& kernels, const Links& links);

  LayerCost layer(const kinds::Listing& listing, Saving saving) const;
  LayerCost embedding(const kinds::Listing& listing) const;
  LayerCost loss(const kinds::Listing& listing) const;

  /// Milliseconds that a pass takes beside its nodes: the schedule's Python, and the launch of its messages.
  double pass_ms() const;

 private:
  struct Draft;

  Draft draft_of(const kinds::Listing& listing) const;
  void add_node(Draft& draft, const kinds::Node& node) const;
  void add_graphs(Draft& draft) const;
  void add_experts(Draft& draft, const kinds::Exchange& exchange) const;
  void add_host_traffic(Draft& draft) const;
  void recompute_whole(Draft& draft) const;
  OpCost traffic_of(const Draft& draft, bool holds_compute) const;
  void add_stretches(Draft& draft) const;
  LayerCost finish(Draft draft) const;

  const Job& job_;
  const Gpu& gpu_;
  const KernelTimes& kernels_;
  const Links& links_;
  LayerTraffic traffic_;
  double launch_ms_;
  double pace_;  ///< The slowest GPU's time over the average GPU's. All wait for the slowest.
};

}  // namespace pipevet
