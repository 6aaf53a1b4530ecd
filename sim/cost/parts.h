#pragma once

#include "sim/cost/kernels.h"

namespace pipevet {

/// Writes a model's nodes as the operations that Megatron and Transformer Engine run for them, with the
/// tensors that those save. The job must outlive it.
class Parts {
 public:
  Parts(const Job& job, const Gpu& gpu);

  /// With the router and the shared experts, if the layer has experts.
  Part attention(bool has_experts) const;
  Part dense() const;
  Part experts() const;
  /// What an MTP layer has beside its decoder layer.
  Part mtp() const;
  Part embedding() const;
  Part loss() const;

  /// Attention proper, which a ring's traffic can hide behind.
  Part core() const;
  /// The shared experts, which an all-to-all can hide behind.
  Part shared() const;
  /// The matrix products that tensor parallelism's traffic can hide behind, in a forward.
  double projections_ms(bool has_experts) const;

  const Kernels& kernels() const { return kernels_; }
  double tokens() const { return tokens_; }
  double own_tokens() const { return own_tokens_; }
  double routed_tokens() const { return routed_tokens_; }
  /// The widths of the queries, keys and values that a tensor rank has.
  double query_width() const;
  double key_width() const;
  double value_width() const;
  /// Of the tensor that passes from layer to layer.
  double hidden_bytes() const { return own_tokens_ * h_ * value_; }

 private:
  Part norm(double values) const;
  Part residual() const;
  Part grouped_qkv() const;
  Part latent_qkv(const Latent& latent) const;
  Part mlp(double rows, double width, double matrices, bool recomputes_activation) const;
  Part router() const;
  Part permutation(double rows) const;
  Part normalised_input(bool is_own_module) const;
  double output_width() const;
  bool recomputes(Recompute::Module module) const { return job_.recompute.has(module); }

  const Job& job_;
  const Shape& shape_;
  Kernels kernels_;
  double h_;
  double tp_;
  double value_;
  double tokens_;         ///< Of a microbatch, on a context rank.
  double own_tokens_;     ///< Those that a tensor rank has between the layers.
  double routed_tokens_;  ///< The copies of those that go to experts.
};

}  // namespace pipevet
