#include "sim/tensor/proof/reals.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "schedules/base/text.h"

namespace pipevet::tensor {
namespace {

/// The tape splits exp(a - b) into a quotient, which would overflow where the real code does not. So a finite
/// exponent is kept within this.
constexpr double largest_exponent = 150;
/// The relative error that a few operations on whole numbers may gather.
constexpr double rounding = 1e-12;

double sigmoid_of(double x) { return 1 / (1 + std::exp(-x)); }
double normal_cdf(double x) { return std::erfc(-x / std::numbers::sqrt2) / 2; }
double normal_pdf(double x) { return std::exp(-x * x / 2) * std::numbers::inv_sqrtpi / std::numbers::sqrt2; }
double step_of(double x) { return x > 0 ? 1 : 0; }
/// Keeps a NaN. A slope of zero there would hide, from every gradient, a NaN that spoils the loss.
double relu_slope(double x) { return std::isnan(x) ? x : step_of(x); }

struct RealFunction {
  std::string_view name;
  double (*value)(double);
  double (*derivative)(double);
  bool has_limit = false;  ///< Far from zero it nears a constant, to which a double soon rounds it.
};

constexpr auto real_functions = std::to_array<RealFunction>({
    {"gelu", [](double x) { return x * normal_cdf(x); },
     [](double x) { return normal_cdf(x) + (x * normal_pdf(x)); }},
    {"relu", [](double x) { return std::max(x, 0.0); }, relu_slope},
    {"silu", [](double x) { return x * sigmoid_of(x); },
     [](double x) { return sigmoid_of(x) * (1 + (x * sigmoid_of(-x))); }},
    {"tanh", [](double x) { return std::tanh(x); }, [](double x) { return std::pow(std::cosh(x), -2); },
     true},
    {"sigmoid", sigmoid_of, [](double x) { return sigmoid_of(x) * sigmoid_of(-x); }, true},
    {"softplus", [](double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }, sigmoid_of,
     true},
    {"erf", [](double x) { return std::erf(x); },
     [](double x) { return 2 * std::numbers::inv_sqrtpi * std::exp(-x * x); }, true},
    {"abs", [](double x) { return std::abs(x); }, [](double x) { return relu_slope(x) - relu_slope(-x); }},
    {"sin", [](double x) { return std::sin(x); }, [](double x) { return std::cos(x); }},
    {"cos", [](double x) { return std::cos(x); }, [](double x) { return -std::sin(x); }},
    {"sqrt", [](double x) { return std::sqrt(x); }, [](double x) { return 0.5 / std::sqrt(x); }},
    {"rsqrt", [](double x) { return 1 / std::sqrt(x); }, [](double x) { return -0.5 / (x * std::sqrt(x)); }},
});

/// The value of a function that is not in the table.
double real_value(const op::Apply& function, double x) {
  using enum op::Apply::Kind;
  switch (function.kind) {
    case zero: return 0;
    case literal: return parse_number<double>(function.name).value_or(0);
    case infinity: return std::numeric_limits<double>::infinity();
    case exp: return std::exp(std::isinf(x) ? x : std::clamp(x, -largest_exponent, largest_exponent));
    case log: return std::log(x);
    case square: return x * x;
    case reciprocal: return 1 / x;
    case is_negative: return step_of(-x);
    case is_zero: return x == 0 ? 1 : 0;
    case floor: return std::floor(x + (rounding * std::abs(x)));
    case truncate: return std::trunc(x * (1 + rounding));
    default:
      return function.derivative ? function.exponent * std::pow(x, function.exponent - 1)
                                 : std::pow(x, function.exponent);
  }
}

/// A number between 0 and 1.
double uniform(Field random) {
  return static_cast<double>(random.bits()) / static_cast<double>(Field::prime);
}

double near_threshold(const std::vector<Threshold>& thresholds, Field random, bool is_float) {
  const auto [value, exact] = thresholds[random.bits() % thresholds.size()];
  const double offset = (2 * uniform(random.scrambled())) - 1;
  if (!is_float) return std::round(value + (exact ? 0 : offset));
  // Functions that agree elsewhere may have different derivatives at a kink, so a float stays off it.
  if (exact) return value;
  return value == 0 ? offset : value * std::exp2(2 * offset);
}

}  // namespace

Reals::Reals(const TracedBlock& traced, Point point) : abstraction_(traced.abstraction), point_(point) {
  const Block& block = traced.mesh.block;
  for (const Id row : block.rows_of(TensorSyntax::parameter)) {
    parameters_.insert(block.terms[block.tensors[row].subject].text);
  }
  // An id is meant to be one of the positions that the block counts through on one device.
  if (const std::set<Size> ranges = position_ranges(traced.reference); !ranges.empty()) {
    id_range_ = *std::next(ranges.begin(), static_cast<std::ptrdiff_t>(point.seed % ranges.size()));
  }
}

double Reals::value(const Size& size) const {
  const Size resolved = abstraction_.sizes().resolve(size);
  double product = resolved.coefficient.to_double();
  for (const Id id : abstraction_.sizes().free_in(resolved)) {
    product *= std::pow(static_cast<double>(abstraction_.sizes().symbols()[id].given), resolved.powers[id]);
  }
  return product;
}

double Reals::weight(const Size& size) const {
  return size.is_zero() ? 1 : value(size) / static_cast<double>(abstraction_.extent(size));
}

Reals::Values Reals::draw(const std::string& name, const Node& node, std::size_t length) const {
  double scale = point_.scale;
  // As in a real model, a matrix keeps the size of what it multiplies. Large values would saturate a softmax.
  if (node.shape.size() > 1 && parameters_.contains(name)) {
    scale = std::sqrt(scale) / std::ranges::max(std::views::transform(node.shape, [&](const Dim& dim) {
              return std::sqrt(value(dim.extent) * weight(dim.extent) / 3);
            }));
  }
  const std::size_t id_count = abstraction_.extent(id_range_);
  const double id_step = weight(id_range_);
  const bool has_thresholds =
      point_.thresholds != nullptr && point_.thresholds->contains(name) && node.dtype != Dtype::boolean;
  const Field tensor = Field::symbol(name).element(point_.seed);
  Values cells(length);
  for (std::size_t i = 0; i < length; ++i) {
    const Field random = tensor.element(i);
    const double mixed = (2 * uniform(random)) - 1;
    if (has_thresholds && random.element(0).bits() % 3 == 0) {
      cells[i] = near_threshold(point_.thresholds->at(name), random, is_floating(node.dtype));
    } else if (node.dtype == Dtype::integer) {
      cells[i] = static_cast<double>(random.bits() % id_count) * id_step;
    } else if (node.dtype == Dtype::boolean) {
      cells[i] = point_.signs == Point::positive ? 1 : step_of(mixed + 0.4);
    } else {
      cells[i] = scale * std::array{mixed, -mixed, std::abs(mixed)}.at(point_.signs);
    }
  }
  return cells;
}

void Reals::apply(const op::Apply& function, Values& cells, bool /*known*/, Member /*where*/) {
  // A value that is cut off or rounded to its limit, as under a mask of -1e9, does no harm until it is
  // inverted.
  const double smallest = in_tail_ ? 1e-9 : std::exp(-0.8 * largest_exponent);
  const auto saturates = [&](double x) {
    if (function.kind == op::Apply::exp) return x > largest_exponent && std::isfinite(x);
    return function.has_pole() && (x != 0 || in_tail_) && std::abs(x) < smallest;
  };
  saturated_ = saturated_ || std::ranges::any_of(cells, saturates);
  const auto* listed = std::ranges::find(real_functions, function.name, &RealFunction::name);
  if (listed != real_functions.end() && listed->has_limit) {
    in_tail_ = in_tail_ || std::ranges::any_of(cells, [](double x) { return std::abs(x) > 4; });
  }
  for (double& cell : cells) {
    cell = listed == real_functions.end() ? real_value(function, cell)
                                          : (function.derivative ? listed->derivative : listed->value)(cell);
  }
}

double Reals::compared(double a, double b) {
  return a == -b || std::abs(a + b) < rounding * std::min(std::abs(a), std::abs(b)) ? 0 : a + b;
}

double Reals::extreme(const Values& values, Move::Reduction which) {
  const auto nan = std::ranges::find_if(values, [](double x) { return std::isnan(x); });
  if (nan != values.end()) return *nan;
  return which == Move::max ? std::ranges::max(values) : std::ranges::min(values);
}

void Reals::share_gradient(Values& line, double extreme) {
  const auto ties = static_cast<double>(std::ranges::count(line, extreme));
  for (double& cell : line) cell = (cell == extreme ? 1 : 0) / ties;
}

void Reals::top_k(std::span<double> scores, double k, double weight) {
  Values sorted(scores.begin(), scores.end());
  std::erase_if(sorted, [](double x) { return std::isnan(x); });
  std::ranges::sort(sorted);
  for (double& score : scores) {
    const auto larger = static_cast<double>(sorted.end() - std::ranges::upper_bound(sorted, score));
    score = step_of(k - (larger * weight));
  }
}

}  // namespace pipevet::tensor
