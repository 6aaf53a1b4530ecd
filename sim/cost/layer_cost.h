#pragma once

#include <array>

#include "schedules/ir/layer_node.h"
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
    double bytes = 0;       ///< Bytes of the tensor that one collective of the forward carries.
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
  double host_ms = 0;         ///< Milliseconds by which the host holds a forward and a backward up.
  Weights weights{};

  /// Milliseconds of the step that runs this node. `paired` says that it is part of a combined step.
  double ms(const LayerNode& node, bool paired) const;
};

}  // namespace pipevet
