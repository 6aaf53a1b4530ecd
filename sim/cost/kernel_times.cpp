#include "sim/cost/kernel_times.h"

#include <algorithm>
#include <cmath>

namespace pipevet {
namespace {

/// The time in which the GPU starts and drains any kernel.
constexpr double kernel_floor_ms = 0.003;
/// A module of Transformer Engine runs about as much Python as this many plain launches.
constexpr double module_launches = 4;

/// Each further matrix of a grouped product is launched from C++, at this fraction of the price.
constexpr double matrix_launches = 0.25;
/// The share of writing a product's result that no arithmetic hides.
constexpr double exposed_result = 0.5;

/// What a recipe of fp8 costs.
struct RecipeCost {
  double passes;      ///< Kernels that read a tensor in order to cast it.
  double launches;    ///< Launches of one cast, with those that only find or arrange its scales.
  double of_matrix;   ///< The share of those that the host repeats for each further matrix.
  double efficiency;  ///< The rate of its products, as a fraction of that with one scale for each tensor.
};

RecipeCost cost_of(Fp8Recipe recipe) {
  switch (recipe) {
    case Fp8Recipe::delayed: return {1, 1, matrix_launches, 1};
    case Fp8Recipe::tensorwise: return {2, 3, 1, 1};
    case Fp8Recipe::blockwise: return {1, 1, matrix_launches, 0.85};
    case Fp8Recipe::mxfp8: break;
  }
  return {1, 2, matrix_launches, 0.9};
}

/// The kernels of a product, or of a cast for it.
double kernels_of(const kinds::Product& product) { return product.fused ? 1 : product.matrices; }

}  // namespace

OpCost OpCost::operator+(const OpCost& other) const {
  return {forward + other.forward, input + other.input, weight + other.weight, saved + other.saved,
          std::max(scratch, other.scratch)};
}

OpCost OpCost::recomputed(double kept) const {
  return {forward, input + forward, weight, kept, scratch + std::max(saved - kept, 0.0)};
}

/// In fp32 the tensor cores run TF32, at half the rate. Blackwell multiplies fp8 matrices in any layout,
/// but scales for blocks differ by direction.
KernelTimes::KernelTimes(const Gpu& gpu, const Job& job)
    : precision_(job.precision),
      fused_wgrad_(job.fused_wgrad),
      transposes_(gpu.compute_capability < 10 || precision_.recipe >= Fp8Recipe::blockwise),
      sms_(gpu.sms),
      flops_(gpu.tflops * gpu.matmul_efficiency * 2e9 / precision_.value),
      fp8_flops_(gpu.fp8_tflops * gpu.fp8_efficiency * cost_of(precision_.recipe).efficiency * 1e9),
      attention_flops_(gpu.tflops * gpu.attention_efficiency * 2e9 / precision_.value),
      bandwidth_(gpu.memory_gb_s * gpu.memory_efficiency * 1e6) {}

OpCost KernelTimes::price(const kinds::Operation& operation) const {
  OpCost cost = std::visit([this](const auto& kernel) { return this->time_of(kernel); }, operation.kernel);
  if (operation.forward_only) cost.input = {};
  if (operation.frozen) cost.weight = {};
  if (operation.graphed) cost.forward.launches = cost.input.launches = cost.weight.launches = 0;
  cost.saved = operation.saved;
  cost.scratch = operation.scratch;
  return cost;
}

OpCost KernelTimes::time_of(const kinds::Pointwise& kernels) const {
  const double launches = kernels.touches.launches;
  const auto work = [&](double times) {
    return Work{(launches * kernel_floor_ms) + traffic(kernels.values * times * precision_.value), launches};
  };
  return {work(kernels.touches.forward), work(kernels.touches.backward)};
}

/// A cast reads its tensor, and writes one byte for each value, or two with the transposed copy. Fused
/// products cast the tensor between them as they make it.
Work KernelTimes::cast_time(const kinds::Product& product, double width) const {
  const RecipeCost recipe = cost_of(precision_.recipe);
  const double bytes = product.rows * width * ((recipe.passes * precision_.value) + (transposes_ ? 2 : 1));
  const double kernels = kernels_of(product);
  const double share = product.fused ? 0.5 : 1;
  return {share * ((kernels * recipe.launches * kernel_floor_ms) + traffic(bytes)),
          share * recipe.launches * (1 + ((kernels - 1) * recipe.of_matrix))};
}

/// Arithmetic hides the traffic of its input, but a weight must arrive before its tile can start, and the
/// result is written afterwards. That is what makes narrow experts, and those with few tokens, slow.
OpCost KernelTimes::time_of(const kinds::Product& product) const {
  const double weights = product.in * product.out;
  const double column = product.rows * precision_.value;
  const bool fp8 = precision_.fp8 && !product.wide;
  const double arithmetic = std::max(2 * product.rows * weights / (fp8 ? fp8_flops_ : flops_),
                                     traffic(column * (product.in + product.out)));
  const double launches = module_launches + (kernels_of(product) * matrix_launches);
  const auto time = [&](double bytes_of_weight, double result_width) {
    return (kernels_of(product) * kernel_floor_ms) + arithmetic +
           traffic((product.matrices * weights * bytes_of_weight) + (exposed_result * column * result_width));
  };
  const double operand = fp8 ? 1 : precision_.value;
  const double gradient = (2 * precision_.gradient) + (fused_wgrad_ ? 0 : 2 * precision_.value);
  const OpCost cost{{time(operand, product.out), launches},
                    {time(operand, product.in), launches},
                    {time(gradient, 0), launches / 2}};
  return fp8 ? cost + OpCost{cast_time(product, product.in), cast_time(product, product.out)} : cost;
}

/// Tiles of 128 queries run one to an SM, and the longest is the kernel's tail. The usual kernels pad a head
/// to a multiple of 64. The backward does 2.5 times the arithmetic, and less efficiently.
OpCost KernelTimes::time_of(const kinds::Scores& scores) const {
  if (scores.method == kinds::Scores::unfused) return unfused_time_of(scores);
  const auto padded = [&](double dim) {
    return scores.method == kinds::Scores::fused ? 64 * std::ceil(dim / 64) : dim;
  };
  const double dims = padded(scores.qk_dim) + padded(scores.v_dim);
  const double body = 2 * scores.queries * scores.mean_keys * dims / attention_flops_;
  const double tail = sms_ * 128 * scores.most_keys * dims / attention_flops_;
  return {{kernel_floor_ms + body + tail, 2 * module_launches},
          {(3 * (kernel_floor_ms + body)) + tail, module_launches}};
}

/// The scores are written, normalised, dropped out and read, and no mask spares any arithmetic.
OpCost KernelTimes::unfused_time_of(const kinds::Scores& scores) const {
  const double all = scores.queries * scores.most_keys;
  const double arithmetic = 2 * all * (scores.qk_dim + scores.v_dim) / flops_;
  const double masks = scores.dropout ? 2.5 : 0;
  return time_of(kinds::Pointwise{all, {.forward = 3.5 + masks, .backward = 7 + masks, .launches = 6}}) +
         OpCost{{arithmetic}, {2 * arithmetic}};
}

/// A scan is several small kernels, in which arithmetic and traffic do not hide one another. The backward
/// first runs much of the forward again.
OpCost KernelTimes::time_of(const kinds::Scan& scan) const {
  const double arithmetic = scan.flops / attention_flops_;
  return time_of(
             kinds::Pointwise{scan.values, {.forward = 1, .backward = 3, .launches = 3 * module_launches}}) +
         OpCost{{arithmetic}, {3 * arithmetic}};
}

OpCost KernelTimes::time_of(const kinds::TableGradient& gradient) const {
  return {.weight = {traffic(gradient.values * 2 * (precision_.value + precision_.gradient)), 2}};
}

}  // namespace pipevet
