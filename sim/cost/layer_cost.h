#pragma once

#include <array>

#include "schedules/ir/layer_node.h"
#include "sim/cost/kernels.h"
#include "sim/cost/weights.h"

namespace pipevet {

/// Bytes, on one GPU, of the tensor that passes from layer to layer.
double hidden_bytes(const Job& job);

/// The time and memory of one layer, the embedding or the loss, for one microbatch on one GPU.
struct LayerCost {
  /// The cost of one kind of node: some compute, or the collectives of one axis.
  struct Node {
    double forward = 0;     ///< Milliseconds of the forward, for all its calls together.
    double input = 0;       ///< Milliseconds of the input gradients, or of a collective's whole backward.
    double weight = 0;      ///< Milliseconds of the weight gradients.
    Id forward_calls = 1;   ///< Collectives that share the time of `forward`.
    Id backward_calls = 1;  ///< Collectives that share the time of `input`.
    double saved = 0;       ///< Bytes that the forward keeps for the backward.
    double scratch = 0;     ///< The most bytes that the backward needs for a moment, on top of `saved`.
  };

  /// The kinds of node that are collectives within a pass.
  static constexpr std::array traffic_kinds{LayerNode::tp,  LayerNode::cp,       LayerNode::dp,
                                            LayerNode::etp, LayerNode::dispatch, LayerNode::combine};
  /// Whether that traffic stays on the compute stream in a combined step.
  static bool holds_compute(LayerNode::Kind kind) {
    return kind == LayerNode::tp || kind == LayerNode::cp || kind == LayerNode::dp;
  }

  std::array<Node, LayerNode::shapes + 1> nodes{};  ///< Indexed by LayerNode::Kind.
  double forward_stretch =
      1;  ///< Factor on a forward's compute, for the host's launches and the slowest GPU.
  double backward_stretch =
      1;  ///< Factor on a backward's compute, for the host's launches and the slowest GPU.
  double paired_stretch = 1;  ///< Factor on compute in a combined step, where traffic also takes its share.
  Weights weights{};

  /// Milliseconds of the step that runs this node. `paired` says that it is part of a combined step.
  double ms(const LayerNode& node, bool paired) const;
};

/// What becomes of all the activations that a layer saves.
enum class Saving : std::uint8_t { kept, recomputed, offloaded };

/// Prices the listings of a job's layers: their operations, the traffic between GPUs, and the host's time.
/// Its arguments must outlive it.
class LayerPricer {
 public:
  LayerPricer(const Job& job, const Gpu& gpu, const Kernels& kernels, const Links& links);

  LayerCost layer(const kinds::Listing& listing, Saving saving) const;
  LayerCost embedding(const kinds::Listing& listing) const;
  LayerCost loss(const kinds::Listing& listing) const;

  /// Milliseconds that a pass takes beside its nodes: the schedule's Python, and the launch of its messages.
  double pass_ms() const;

 private:
  struct Draft;

  Draft draft_of(const kinds::Listing& listing) const;
  void add_node(Draft& draft, const kinds::Node& node) const;
  double beside(double traffic, double compute) const;
  double tensor_ms(double values, double bytes_of_value) const;
  double exchange_ms(double values) const;
  void add_tensor_traffic(Draft& draft) const;
  void add_context_traffic(Draft& draft, const kinds::Exchange& exchange) const;
  void add_expert_traffic(Draft& draft, double values) const;
  void add_host_traffic(Draft& draft) const;
  void add_shard_traffic(Draft& draft) const;
  void recompute_whole(Draft& draft) const;
  LayerCost finish(Draft draft) const;

  const Job& job_;
  const Gpu& gpu_;
  const Kernels& kernels_;
  const Links& links_;
  double launch_ms_;
  double pace_;  ///< The slowest GPU's time over the average GPU's. All wait for the slowest.
};

}  // namespace pipevet
