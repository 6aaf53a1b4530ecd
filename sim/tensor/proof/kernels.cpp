#include "sim/tensor/proof/kernels.h"

#include <algorithm>
#include <functional>
#include <numeric>

namespace pipevet::tensor {
namespace {

/// One label of a contraction, and how far a step along it moves in each operand and in the result.
struct Loop {
  std::size_t extent = 1;
  std::array<std::size_t, 3> strides{};
  std::size_t at = 0;
};

/// The longest comes last, to be the innermost.
std::vector<Loop> loops_of(const op::Contract& labels, const std::map<Id, std::size_t>& extents) {
  std::map<Id, Loop> by_label;
  for (const Id side : ids(3)) {
    std::size_t stride = 1;
    for (const Id label : std::views::reverse(side < 2 ? labels.in.at(side) : labels.out)) {
      Loop& loop = by_label[label];
      loop.extent = extents.at(label);
      loop.strides.at(side) = stride;
      stride *= loop.extent;
    }
  }
  std::vector<Loop> loops(1);
  std::ranges::copy(std::views::values(by_label), std::back_inserter(loops));
  std::ranges::sort(loops, {}, &Loop::extent);
  return loops;
}

/// Moves on to the next combination of indices, if there is one.
bool step_on(std::span<Loop> loops, std::array<std::size_t, 3>& offsets) {
  for (Loop& loop : std::views::reverse(loops)) {
    const bool carries = ++loop.at == loop.extent;
    for (const Id side : ids(3)) {
      offsets[side] += loop.strides[side] - (carries ? loop.extent * loop.strides[side] : 0);
    }
    if (!carries) return true;
    loop.at = 0;
  }
  return false;
}

}  // namespace

std::size_t product(std::span<const std::size_t> extents) {
  return std::accumulate(extents.begin(), extents.end(), std::size_t{1}, std::multiplies());
}

Cells Along::line(const Cells& cells, std::size_t line) const {
  Cells found(length);
  for (std::size_t i = 0; i < length; ++i) found[i] = cells[at(line, i)];
  return found;
}

void add_run(const Cells& from, const Along& source, std::size_t from_start, Cells& to, const Along& target,
             std::size_t to_start, std::size_t length) {
  for (std::size_t row = 0; row < source.outer; ++row) {
    const std::size_t read = ((row * source.length) + from_start) * source.inner;
    const std::size_t write = ((row * target.length) + to_start) * target.inner;
    for (std::size_t i = 0; i < length * source.inner; ++i) to[write + i] += from[read + i];
  }
}

void add_scaled(Cells& to, const Cells& from, Field factor) {
  to.resize(from.size());
  for (std::size_t i = 0; i < from.size(); ++i) to[i] += from[i] * factor;
}

Cells contract(const op::Contract& labels, const std::map<Id, std::size_t>& extents, const Cells& a,
               const Cells& b) {
  std::size_t size = 1;
  for (const Id label : labels.out) size *= extents.at(label);
  Cells result(size);
  std::vector<Loop> loops = loops_of(labels, extents);
  if (loops.front().extent == 0) return result;
  const Loop inner = loops.back();
  loops.pop_back();
  std::array<std::size_t, 3> offsets{};
  for (bool more = true; more; more = step_on(loops, offsets)) {
    for (std::size_t i = 0; i < inner.extent; ++i) {
      result[offsets[2] + (i * inner.strides[2])] +=
          a[offsets[0] + (i * inner.strides[0])] * b[offsets[1] + (i * inner.strides[1])];
    }
  }
  return result;
}

Field extreme_of(Cells values, Move::Reduction which) {
  const Field offset = Field::symbol(which == Move::max ? "max" : "min");
  std::ranges::sort(values);
  values.erase(std::ranges::unique(values).begin(), values.end());
  Field total;
  for (const Field value : values) total += (value + offset).scrambled();
  return total.unscrambled() - offset;
}

}  // namespace pipevet::tensor
