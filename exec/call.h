#pragma once

#include <cstddef>
#include <cstdint>

// nvcc reads this header as C++17.
namespace pipevet::exec {

enum class Dtype : std::uint8_t { f64, f32, bf16 };

constexpr std::size_t bytes_of(Dtype dtype) { return std::size_t{8} >> static_cast<unsigned>(dtype); }

/// One kernel: `out = alpha * f(a, b, c) + beta * out`, where a beta of zero leaves `out` unread.
/// Operands are offsets into a rank's memory, in elements, and are [rows, columns] unless noted.
struct Call {
  enum Kind : std::uint8_t {
    hold,        ///< Keeps its stream busy for `alpha` seconds.
    fill,        ///< 1.
    copy,        ///< a.
    product,     ///< a [rows, depth] times b [depth, columns]. Either may be stored transposed.
    swap,        ///< a [rows, depth, columns] as [depth, rows, columns].
    norm,        ///< Each row of a over its root mean square.
    norm_grad,   ///< The gradient of that, from the result's in b.
    silu,        ///< a * sigmoid(a).
    silu_grad,   ///< Likewise.
    route,       ///< The gates: each row's softmax, with zeros but for its `depth` largest.
    route_grad,  ///< The gradient of that, from the gates in b and theirs in c.
    spread,      ///< [depth, rows, columns]: a for each expert, times the gates b [rows, depth].
    collect,     ///< The sum over experts of a [depth, rows, columns], times those gates.
    gate_grad,   ///< [rows, depth]: each row of a [depth, rows, columns] dotted with that of b.
  };

  Kind kind = fill;
  std::size_t out = 0;
  std::size_t a = 0;
  std::size_t b = 0;
  std::size_t c = 0;
  std::size_t rows = 1;
  std::size_t columns = 1;
  std::size_t depth = 1;
  double alpha = 1;
  double beta = 0;
  bool a_transposed = false;
  bool b_transposed = false;
  bool as_mask = false;  ///< A gate that is not zero counts as 1.
};

inline constexpr double norm_epsilon = 1e-5;

}  // namespace pipevet::exec
