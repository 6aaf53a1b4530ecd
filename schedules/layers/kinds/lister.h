#pragma once

#include "schedules/layers/kinds/operation.h"

namespace pipevet::kinds {

/// Writes a Listing, as Megatron and Transformer Engine run a job's layers. It has the sizes that the job
/// gives one GPU, and the operations that several kinds of layer share. The job must outlive it.
/// A reference to an operation lasts until the next one is added.
class Lister {
 public:
  explicit Lister(const Job& source);

  /// Starts a node, to which the operations that follow belong.
  void begin(LayerNode::Kind kind);
  /// The operations that are added from now on have this role, unless they are given another.
  void set_role(Role role) { role_ = role; }
  /// Says whether LoRA puts an adapter beside the linear layers that are added from now on.
  void set_adapted(bool adapted) { adapted_ = adapted; }
  /// Says whether the weights that are added from now on get no gradients.
  void set_frozen(bool frozen) { frozen_ = frozen; }
  /// Says which module's CUDA graph, if the job has one, holds the operations that are added from now on.
  void set_module(std::optional<CudaGraphs::Module> module) { graphed_ = module && job.graphs.has(*module); }

  Operation& add(const Kernel& kernel);
  Operation& pointwise(double values, Touches touches) { return add(Pointwise{values, touches}); }
  /// A linear layer with its weights, and any adapter. Its input is not counted as saved.
  Operation& linear(const Product& product, std::optional<Role> role = {});
  /// A norm that saves its input. Its weights are for the caller to add.
  Operation& norm(double values);
  /// A norm of the tensor that passes from layer to layer, with its weights.
  Operation& hidden_norm();
  /// The norm before a mixer or an MLP, and its output as the next product saves it. Only a norm that is a
  /// module of its own can be recomputed; the others are fused with that product.
  void input_norm(bool is_own_module, std::optional<Offload::Module> offload = {});
  /// The addition of a mixer's or an MLP's result to the layer's input.
  void residual();
  /// Bytes that the forward keeps with no kernel of its own.
  Operation& keep(double bytes, std::optional<Offload::Module> offload = {}) {
    return add(Pointwise{.touches = {.launches = 0}}).keeping(bytes, offload);
  }

  void exchange(Exchange::Kind kind, double values) { listing_.exchanges.push_back({kind, values * value}); }
  /// The collectives around a pair of products that the tensor ranks divide.
  void tensor_exchange() { exchange(Exchange::tensor, tokens * hidden); }

  /// The row that the node's next operation will have.
  Id next() const { return count(listing_.nodes.back().operations); }
  /// If the job recomputes the module, makes a checkpoint of the operations from row `first` on. It replaces
  /// any checkpoint among them.
  void recompute(Recompute::Module module, Id first, double kept = 0);
  /// Takes the backward from the operations from row `first` on, so that they save nothing.
  void detach(Id first);

  Listing finish() && { return std::move(listing_); }

  const Job& job;
  const Shape& shape;
  double hidden;      ///< The model's hidden size.
  double tp;          ///< The tensor-parallel size.
  double value;       ///< Bytes of an activation.
  double operand;     ///< Bytes of an input value as a linear layer saves it.
  double sequences;   ///< Sequences of full length that a microbatch amounts to.
  double tokens;      ///< Tokens of a microbatch on one context rank.
  double own_tokens;  ///< Tokens of one tensor rank between layers: a share of `tokens` if sequence-parallel.

 private:
  Listing listing_;
  Role role_ = Role::other;
  bool adapted_ = false;
  bool graphed_ = false;
  bool frozen_;
};

// Each kind of layer is a file of this folder. A mixer lists all that lies between its norm and its residual.

void list_attention(Lister& out, bool local);
void list_latent_attention(Lister& out, bool sparse);
void list_delta_net(Lister& out);
void list_mamba(Lister& out);
void list_dense_mlp(Lister& out);
/// Adds the router and the shared experts to the current node, and the routed experts as a node of their own.
void list_experts(Lister& out);
void list_vision_tower(Lister& out, const Vision& vision);

/// The heads of attention on one tensor rank.
struct Heads {
  double queries = 0;  ///< Heads of queries.
  double qk_dim = 0;   ///< Width of a query's or key's head.
  double v_dim = 0;    ///< Width of a value's head.
  double shared = 0;   ///< Values of one token's keys and values, which context ranks must share.
};
/// How far a query looks back.
struct Reach {
  double mean_keys = 0;
  double most_keys = 0;
  bool is_picked = false;  ///< An indexer picks the keys.

  /// The reach of a causal query that sees at most `window` keys, in a sequence of `seq`.
  static Reach causal(double seq, double window);
};
/// The core of any attention, with what context parallelism adds to it. Its result is not counted as saved.
void list_attention_core(Lister& out, const Heads& heads, const Reach& reach);
/// The projection that ends any attention, from a result of this width on one tensor rank.
void list_attention_output(Lister& out, double width);

/// Two products and the activation between them, without the first one's input. `width` is on one GPU.
void list_mlp(Lister& out, double rows, double width, double matrices = 1, std::optional<Role> role = {});

}  // namespace pipevet::kinds
