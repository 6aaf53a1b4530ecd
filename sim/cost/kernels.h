#pragma once

#include "schedules/job/job.h"
#include "sim/cost/gpu.h"

namespace pipevet {

struct Work {
  double ms = 0;        ///< On the GPU.
  double launches = 0;  ///< On the host, in units of a plain kernel's launch.

  Work operator+(const Work& other) const { return {ms + other.ms, launches + other.launches}; }
};

/// Some operations of a model, for one microbatch on one GPU.
struct Part {
  Work forward{};
  Work input{};        ///< The backward, without the gradients of weights.
  Work weight{};       ///< Those.
  double saved = 0;    ///< Bytes that the forward keeps for the backward.
  double scratch = 0;  ///< The most that the backward needs on top of those.

  Part operator+(const Part& other) const;
  Part keeping(double bytes) const;
  Part needing(double bytes) const;
  /// Run again in the backward, so that of all that it saved only `kept` bytes stay.
  Part recomputed(double kept) const;
};

/// Prices the operations that transformers are made of.
class Kernels {
 public:
  Kernels(const Gpu& gpu, const Precision& precision);

  /// Multiplies `rows` by one of `matrices` matrices each. Its input is not counted as saved.
  Part linear(double rows, double in, double out, double matrices = 1) const;
  /// The same in the model's own precision, even under fp8.
  Part wide_linear(double rows, double in, double out) const;
  /// Kernels that memory bounds: they touch each of `values` so many times, forward and backward.
  Part pointwise(double values, double forward, double backward, double launches = 1) const;
  /// Causal attention of `queries` positions to a sequence of `seq`, for so many heads of all sequences.
  Part fused_attention(double heads, double queries, double seq, double qk_dim, double v_dim) const;
  /// The same with the scores written out, as it was before FlashAttention.
  Part unfused_attention(double heads, double queries, double seq, double dims, bool dropout) const;

  double traffic(double bytes) const { return bytes / bandwidth_; }
  /// Of a value as a linear layer saves it.
  double operand_bytes() const { return precision_.fp8 ? 1 : precision_.value; }

 private:
  Part product(double rows, double in, double out, double matrices, bool fp8) const;

  Precision precision_;
  double sms_;
  // In a millisecond.
  double flops_;
  double fp8_flops_;
  double attention_flops_;
  double bandwidth_;
};

}  // namespace pipevet
