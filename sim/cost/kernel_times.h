#pragma once

#include "schedules/layers/kinds/operation.h"
#include "sim/cost/gpu.h"

namespace pipevet {

/// What some kernels take of the GPU and of the host.
struct Work {
  double ms = 0;        ///< The GPU's time, in milliseconds.
  double launches = 0;  ///< The host's time, in launches of a plain kernel.

  Work operator+(const Work& other) const { return {ms + other.ms, launches + other.launches}; }
};

/// The time and memory of one or more operations of a model, for one microbatch on one GPU.
struct OpCost {
  Work forward{};      ///< The forward (F).
  Work input{};        ///< The backward's input gradients (I).
  Work weight{};       ///< The backward's weight gradients (W).
  double saved = 0;    ///< Bytes that the forward keeps for the backward.
  double scratch = 0;  ///< The most bytes that the backward needs for a moment, on top of `saved`.

  /// The cost of these operations and then the other's.
  OpCost operator+(const OpCost& other) const;
  /// This cost if the forward runs again in the backward, so that only `kept` bytes stay saved.
  OpCost recomputed(double kept) const;
};

/// Prices the operations that models are made of, on one GPU and in a job's precision. Every time of a kernel
/// comes from here.
class KernelTimes {
 public:
  KernelTimes(const Gpu& gpu, const Job& job);

  OpCost price(const kinds::Operation& operation) const;
  /// Milliseconds to read or write so many bytes of the GPU's memory.
  double traffic(double bytes) const { return bytes / bandwidth_; }

 private:
  OpCost time_of(const kinds::Pointwise& kernels) const;
  OpCost time_of(const kinds::Product& product) const;
  OpCost time_of(const kinds::Scores& scores) const;
  OpCost time_of(const kinds::Scan& scan) const;
  OpCost time_of(const kinds::TableGradient& gradient) const;
  OpCost unfused_time_of(const kinds::Scores& scores) const;

  Work cast_time(const kinds::Product& product, double width) const;

  Precision precision_;
  bool fused_wgrad_;
  bool transposes_;  ///< Whether a cast to fp8 also writes its tensor transposed.
  double sms_;
  double flops_;            ///< FLOPs in a millisecond of a matrix product.
  double fp8_flops_;        ///< FLOPs in a millisecond of an fp8 matrix product.
  double attention_flops_;  ///< FLOPs in a millisecond of fused attention.
  double bandwidth_;        ///< Bytes of memory in a millisecond.
};

}  // namespace pipevet
