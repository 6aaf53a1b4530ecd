#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "schedules/ir/layer_node.h"
#include "schedules/job/job.h"

/// What the layers of a model do for one microbatch on one GPU, with no word of how long it takes. Sizes are
/// doubles, in which no product of them overflows.
namespace pipevet::kinds {

/// A linear layer from width `in` to width `out`, whose `rows` are spread over `matrices` weights.
struct Product {
  double rows = 0;
  double in = 0;
  double out = 0;
  double matrices = 1;
  bool wide = false;   ///< It stays in the model's own precision under fp8.
  bool fused = false;  ///< One kernel runs all its matrices, which the GPU tells apart by itself.
};

/// How often some memory-bound kernels read or write each value, and how many kernels they are.
struct Touches {
  double forward = 0;   ///< Reads and writes of each value in the forward.
  double backward = 0;  ///< Reads and writes of each value in the backward.
  double launches = 1;  ///< Kernels launched in each direction.
};

/// Kernels that are bound by memory, on a tensor of so many values.
struct Pointwise {
  double values = 0;
  Touches touches{};
};

/// The core of attention: scores, their softmax, and the weighted sum of values.
struct Scores {
  enum Method : std::uint8_t {
    fused,     ///< The scores are never written out, and the masked ones are not computed.
    gathered,  ///< The same, for keys that an index picks.
    unfused,   ///< All scores are written out, whatever the mask.
  };

  Method method = fused;
  double queries = 0;    ///< Queries of all heads and sequences together.
  double mean_keys = 0;  ///< Keys that a query attends to, on average.
  double most_keys = 0;  ///< The most keys that the kernel goes through for one query.
  double qk_dim = 0;     ///< Width of a query's or key's head.
  double v_dim = 0;      ///< Width of a value's head.
  bool dropout = false;
};

/// A recurrence over the sequence, computed in chunks by small matrix products.
struct Scan {
  double flops = 0;   ///< FLOPs of the forward.
  double values = 0;  ///< Values that the forward reads or writes, the chunks' states included.
};

/// The gradient of an embedding: a dense tensor of so many values, which is added to the sum.
struct TableGradient {
  double values = 0;
};

using Kernel = std::variant<Pointwise, Product, Scores, Scan, TableGradient>;

/// What an operation is to the rest of its layer.
enum class Role : std::uint8_t {
  other,
  projection,  ///< A product beside a tensor-parallel collective, which can hide behind it.
  core,        ///< Attention without its projections, which a ring's traffic can hide behind.
  shared,      ///< Part of the shared experts, which an all-to-all can hide behind.
  router,      ///< The router's product, which Megatron's count of FLOPs leaves out.
  expert,      ///< Part of the routed experts, whose weights are spread over the expert-parallel ranks.
  table,       ///< The embedding or the output layer.
  vision,      ///< Part of the vision tower.
};

struct Operation {
  Kernel kernel;
  Role role = Role::other;
  double weights = 0;  ///< Weights that the operation has on this GPU.
  double saved = 0;    ///< Bytes that the forward keeps for the backward.
  double scratch = 0;  ///< The most bytes that the backward needs for a moment, on top of `saved`.
  std::optional<Offload::Module> offload{};  ///< The module whose offloading takes `saved` off the GPU.
  bool frozen = false;                       ///< Its weights get no gradients.
  bool forward_only = false;                 ///< No gradient passes through it.
  bool graphed = false;                      ///< A CUDA graph launches it.

  Operation& holding(double more_weights) {
    weights += more_weights;
    return *this;
  }
  Operation& keeping(double bytes, std::optional<Offload::Module> module = {}) {
    saved += bytes;
    offload = module;
    return *this;
  }
  Operation& needing(double bytes) {
    scratch = bytes;
    return *this;
  }
};

/// Operations that the backward runs again, so that the forward need not keep what they save.
struct Checkpoint {
  Id first = 0;     ///< The first of them, as a row of Node::operations.
  Id end = 0;       ///< The row after the last of them.
  double kept = 0;  ///< Bytes that the forward keeps in place of theirs.
};

/// Traffic between GPUs that a forward needs. The backward needs its mirror image.
struct Exchange {
  enum Kind : std::uint8_t {
    tensor,              ///< A gather before a pair of products and a scatter after it, or one all-reduce.
    context_ring,        ///< Keys and values go round the context ranks.
    context_gather,      ///< Keys and values are gathered from the context ranks.
    context_all_to_all,  ///< Context ranks trade a share of the sequence for a share of the heads.
    experts,             ///< Tokens go to their experts, and come back.
  };

  Kind kind = tensor;
  double bytes = 0;  ///< Bytes of the tensor as one GPU has it; for `tensor`, once it is gathered.
};

/// The operations that one node of a program stands for, in the order of the forward.
struct Node {
  LayerNode::Kind kind = LayerNode::other;
  std::vector<Operation> operations{};
  std::vector<Checkpoint> checkpoints{};  ///< In order, and never nested.
};

/// All that one layer does, or the embedding, or the loss.
struct Listing {
  std::vector<Node> nodes{};
  std::vector<Exchange> exchanges{};

  /// The operations of all nodes, in order.
  auto operations() const { return nodes | std::views::transform(&Node::operations) | std::views::join; }
};

}  // namespace pipevet::kinds
