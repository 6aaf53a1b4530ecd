#include "sim/cost/kernels.h"

#include <algorithm>
#include <cmath>

namespace pipevet {
namespace {

/// The time in which the GPU starts and drains any kernel.
constexpr double kernel_floor_ms = 0.003;
/// A module of Transformer Engine runs about as much Python as this many plain launches.
constexpr double module_launches = 4;

}  // namespace

OpCost OpCost::operator+(const OpCost& other) const {
  return {forward + other.forward, input + other.input, weight + other.weight, saved + other.saved,
          std::max(scratch, other.scratch)};
}

OpCost OpCost::recomputed(double kept) const {
  return {forward, input + forward, weight, kept, scratch + std::max(saved - kept, 0.0)};
}

/// In fp32 the tensor cores run TF32, at half the rate.
Kernels::Kernels(const Gpu& gpu, const Precision& precision)
    : precision_(precision),
      sms_(gpu.sms),
      flops_(gpu.tflops * gpu.matmul_efficiency * 2e9 / precision.value),
      fp8_flops_(gpu.fp8_tflops * gpu.fp8_efficiency * 1e9),
      attention_flops_(gpu.tflops * gpu.attention_efficiency * 2e9 / precision.value),
      bandwidth_(gpu.memory_gb_s * gpu.memory_efficiency * 1e6) {}

OpCost Kernels::price(const kinds::Operation& operation) const {
  OpCost cost = std::visit([&](const auto& kernel) { return time_of(kernel); }, operation.kernel);
  if (operation.forward_only) cost.input = {};
  if (operation.frozen) cost.weight = {};
  cost.saved = operation.saved;
  cost.scratch = operation.scratch;
  return cost;
}

OpCost Kernels::time_of(const kinds::Pointwise& kernels) const {
  const double launches = kernels.touches.launches;
  const auto work = [&](double times) {
    return Work{(launches * kernel_floor_ms) + traffic(kernels.values * times * precision_.value), launches};
  };
  return {work(kernels.touches.forward), work(kernels.touches.backward)};
}

/// Arithmetic hides the traffic of activations, but a weight must arrive before its tile can start, and its
/// gradient is added to afterwards. That is what makes experts with few tokens slow. A cast to fp8 reads its
/// tensor, and writes it both as it is and transposed.
OpCost Kernels::time_of(const kinds::Product& product) const {
  const double rows = product.rows;
  const double matrices = product.matrices;
  const double weights = product.in * product.out;
  const bool fp8 = precision_.fp8 && !product.wide;
  const double operand = fp8 ? 1 : precision_.value;
  const double arithmetic = std::max(2 * rows * weights / (fp8 ? fp8_flops_ : flops_),
                                     traffic(rows * (product.in + product.out) * precision_.value));
  const auto work = [&](double bytes_of_weight, double launches) {
    return Work{(matrices * kernel_floor_ms) + arithmetic + traffic(matrices * weights * bytes_of_weight),
                launches};
  };
  const auto cast = [&](double width) {
    return Work{(matrices * kernel_floor_ms) + traffic(rows * width * (precision_.value + 2)), 1 + matrices};
  };
  // Further matrices are launched from C++, at a fraction of the price.
  const double launches = module_launches + (matrices / 4);
  const OpCost cost{work(operand, launches), work(operand, launches),
                    work(2 * precision_.gradient, launches / 2)};
  return fp8 ? cost + OpCost{cast(product.in), cast(product.out)} : cost;
}

/// Tiles of 128 queries run one to an SM, and the longest is the kernel's tail. The usual kernels pad a head
/// to a power of two. The backward does 2.5 times the arithmetic, and less efficiently.
OpCost Kernels::time_of(const kinds::Scores& scores) const {
  if (scores.method == kinds::Scores::unfused) return unfused_time_of(scores);
  const auto padded = [&](double dim) {
    return scores.method == kinds::Scores::fused ? std::exp2(std::ceil(std::log2(dim))) : dim;
  };
  const double dims = padded(scores.qk_dim) + padded(scores.v_dim);
  const double body = 2 * scores.queries * scores.mean_keys * dims / attention_flops_;
  const double tail = sms_ * 128 * scores.most_keys * dims / attention_flops_;
  return {{kernel_floor_ms + body + tail, 2 * module_launches},
          {(3 * (kernel_floor_ms + body)) + tail, module_launches}};
}

/// The scores are written, normalised, dropped out and read, and no mask spares any arithmetic.
OpCost Kernels::unfused_time_of(const kinds::Scores& scores) const {
  const double all = scores.queries * scores.most_keys;
  const double arithmetic = 2 * all * (scores.qk_dim + scores.v_dim) / flops_;
  const double masks = scores.dropout ? 2.5 : 0;
  return time_of(kinds::Pointwise{all, {.forward = 3.5 + masks, .backward = 7 + masks, .launches = 6}}) +
         OpCost{{arithmetic}, {2 * arithmetic}};
}

/// A scan is several small kernels, in which arithmetic and traffic do not hide one another. The backward
/// first runs much of the forward again.
OpCost Kernels::time_of(const kinds::Scan& scan) const {
  const double arithmetic = scan.flops / attention_flops_;
  return time_of(
             kinds::Pointwise{scan.values, {.forward = 1, .backward = 3, .launches = 3 * module_launches}}) +
         OpCost{{arithmetic}, {3 * arithmetic}};
}

OpCost Kernels::time_of(const kinds::TableGradient& gradient) const {
  return {.weight = {traffic(gradient.values * 2 * (precision_.value + precision_.gradient)), 2}};
}

}  // namespace pipevet
