#include "sim/tensor/proof/factors.h"

#include <algorithm>
#include <numeric>

namespace pipevet::tensor {
namespace {

/// Where a dimension is cut, each as the product of the factors outside the cut. After a reshape of
/// [n, d] to [n * d], that is n.
using Cuts = std::set<Size>;

class Factors {
 public:
  Factors(const Trace& trace, Sizes& sizes) : trace_(trace), sizes_(sizes), cuts_(trace.nodes.size()) {}

  void run() {
    for (const Id id : ids(count(trace_.nodes))) {
      const Node& node = trace_.nodes[id];
      if (std::holds_alternative<op::Reshape>(node.operation)) continue;
      std::vector<Cuts> cuts = node.args.empty() ? std::vector<Cuts>(node.shape.size()) : of(node.args[0]);
      std::visit([&](const auto& operation) { follow(operation, node, cuts); }, node.operation);
      cuts_[id] = std::move(cuts);
    }
    for (const Claim& claim : std::views::values(trace_.claims)) {
      std::vector<Cuts> cuts = of(claim.node);
      merge(cuts, claim.expected);
    }
  }

 private:
  /// Which of two cuts lies further out. One must divide the other, unless their ratio is constant.
  std::strong_ordering order(const Size& a, const Size& b) {
    const Size ratio = sizes_.resolve(b / a);
    const Rational given = sizes_.given(ratio);
    std::strong_ordering result = 1 <=> given;
    if (ratio.is_constant()) return result;
    if (given == 1) {
      // A factor of one element, such as b = 1, still lies on one side.
      int dims = 0;
      for (const Id symbol : sizes_.free_in(ratio)) {
        dims += sizes_.symbols()[symbol].kind == Symbol::dim ? ratio.powers[symbol] : 0;
      }
      result = 0 <=> dims;
    }
    if (std::is_eq(result)) {
      sizes_.equate(a, b);
    } else if (!sizes_.require_whole(std::is_lt(result) ? ratio : 1 / ratio)) {
      sizes_.fix(ratio);
    }
    return result;
  }

  void add(Cuts& cuts, const Size& extent, const Size& cut) {
    if (extent.is_zero() || cuts.contains(cut)) return;
    for (const Size& other : cuts) order(cut, other);
    const bool after_start = std::is_lt(order(1, cut));
    if (std::is_lt(order(cut, extent)) && after_start) cuts.insert(cut);
  }

  /// The cuts strictly between two others, as those of the factors between them.
  Cuts between(const Cuts& cuts, const Size& outer, const Size& inner) {
    Cuts found;
    for (const Size& cut : cuts) {
      const bool after = std::is_lt(order(outer, cut));
      const bool before = std::is_lt(order(cut, inner));
      if (after && before && sizes_.given(cut / outer).is_whole() && sizes_.given(inner / cut).is_whole()) {
        found.insert(cut / outer);
      }
    }
    return found;
  }

  /// Reshapes in a row are judged together, and only once something else uses their result.
  const std::vector<Cuts>& of(Id id) {
    std::optional<std::vector<Cuts>>& known = cuts_[id];
    if (known) return *known;
    Id source = id;
    while (std::holds_alternative<op::Reshape>(trace_.nodes[source].operation)) {
      source = trace_.nodes[source].args[0];
    }
    const Shape& from = trace_.nodes[source].shape;
    const Shape& to = trace_.nodes[id].shape;
    const std::vector<Cuts> cuts = cuts_[source].value_or(std::vector<Cuts>());
    if (std::ranges::equal(from, to, {}, &Dim::extent, &Dim::extent)) return known.emplace(cuts);
    std::vector<Cuts>& regrouped = known.emplace(to.size());
    if (elements(from).is_zero()) return regrouped;

    Cuts flat;
    Size outer = 1;
    for (const Id i : ids(count(from))) {
      for (const Size& cut : cuts[i]) flat.insert(outer * cut);
      outer = outer * from[i].extent;
      flat.insert(outer);
    }
    outer = 1;
    for (const Id i : ids(count(to))) {
      regrouped[i] = between(flat, outer, outer * to[i].extent);
      outer = outer * to[i].extent;
    }
    return regrouped;
  }

  void merge(std::vector<Cuts>& cuts, Id other) {
    for (const Id i : ids(count(cuts))) {
      for (const Size& cut : of(other)[i]) add(cuts[i], trace_.nodes[other].shape[i].extent, cut);
    }
  }

  /// Replaces the outermost `removed` of a dimension by `added`.
  void replace(Cuts& cuts, const Size& extent, const Size& removed, const Size& added) {
    if (extent.is_zero() || added.is_zero()) return cuts.clear();
    add(cuts, extent, removed);
    const Cuts inner = between(cuts, removed, extent);
    cuts.clear();
    if (added != 1 && removed != extent) cuts.insert(added);
    for (const Size& cut : inner) cuts.insert(cut * added);
  }

  /// The longest stretch that every run is made of.
  Size unit_of(const std::vector<Run>& runs, const Size& extent) {
    std::int64_t parts = 1;
    for (const auto& [start, length] : runs) {
      parts = std::lcm(parts, std::lcm(sizes_.fix(start / extent).denominator(),
                                       sizes_.fix(length / extent).denominator()));
    }
    sizes_.require_whole(extent / parts);
    return extent / parts;
  }

  void resize(const Node& node, Id dim, const std::vector<Run>& runs, const Size& whole, Cuts& cuts) {
    if (whole.is_zero()) return cuts.clear();
    const Size unit = unit_of(runs, whole);
    const Size before = trace_.nodes[node.args[0]].shape[dim].extent;
    replace(cuts, before, sizes_.fix(before / unit), sizes_.fix(node.shape[dim].extent / unit));
  }

  void follow(const op::Take& take, const Node& node, std::vector<Cuts>& cuts) {
    resize(node, take.dim, take.runs, trace_.nodes[node.args[0]].shape[take.dim].extent, cuts[take.dim]);
  }

  void follow(const op::Put& put, const Node& node, std::vector<Cuts>& cuts) {
    resize(node, put.dim, put.runs, node.shape[put.dim].extent, cuts[put.dim]);
  }

  void follow(const op::Add& /*add*/, const Node& node, std::vector<Cuts>& cuts) {
    merge(cuts, node.args[1]);
  }

  static void follow(const op::Extreme& extreme, const Node& /*node*/, std::vector<Cuts>& cuts) {
    cuts[extreme.dim].clear();
  }

  void follow(const op::Contract& labels, const Node& node, std::vector<Cuts>& cuts) {
    std::map<Id, Cuts> by_label;
    for (const Id side : ids(count(node.args))) {
      const Id arg = node.args[side];
      for (const Id i : ids(count(labels.in.at(side)))) {
        for (const Size& cut : of(arg)[i]) {
          add(by_label[labels.in.at(side)[i]], trace_.nodes[arg].shape[i].extent, cut);
        }
      }
    }
    cuts.clear();
    for (const Id label : labels.out) cuts.push_back(by_label[label]);
  }

  void follow(const op::Exchange& exchange, const Node& node, std::vector<Cuts>& cuts) {
    const Move& move = exchange.move;
    Shape shape = trace_.nodes[node.args[0]].shape;
    if (move.splits()) {
      for (const Id axis : move.axes) {
        replace(cuts[move.dim], shape[move.dim].extent, Size::symbol(axis), 1);
        shape[move.dim].extent = shape[move.dim].extent / Size::symbol(axis);
      }
    }
    if (!move.joins()) return;
    for (const Id axis : std::views::reverse(move.axes)) {
      replace(cuts[move.joined], shape[move.joined].extent, 1, Size::symbol(axis));
      shape[move.joined].extent = shape[move.joined].extent * Size::symbol(axis);
    }
  }

  /// The rest treat all elements alike.
  static void follow(const auto& /*operation*/, const Node& /*node*/, std::vector<Cuts>& /*cuts*/) {}

  const Trace& trace_;
  Sizes& sizes_;
  std::vector<std::optional<std::vector<Cuts>>> cuts_;  ///< By node, then by dimension.
};

}  // namespace

void find_factors(const Trace& trace, Sizes& sizes) { Factors(trace, sizes).run(); }

void protect_positions(const Trace& trace, const Trace& reference, Sizes& sizes) {
  std::set<Id> counted;
  const std::set<Size> shared = position_ranges(reference);
  for (const Size& range : position_ranges(trace)) {
    if (!shared.contains(range)) {
      std::ranges::copy(sizes.free_in(range), std::inserter(counted, counted.end()));
    }
  }
  const auto any_symbol = [&](const Dim& dim, auto test) {
    return std::ranges::any_of(sizes.free_in(dim.extent), test);
  };
  const auto is_dim = [&](Id symbol) { return sizes.symbols()[symbol].kind == Symbol::dim; };
  const auto is_counted = [&](Id symbol) { return is_dim(symbol) && counted.contains(symbol); };
  const auto protect = [&](const Shape& shape, const Shape& other) {
    for (std::size_t i = 0; i + 1 < shape.size(); ++i) {
      const bool regrouped = std::ranges::count(other, shape[i].extent, &Dim::extent) == 0;
      if (regrouped && any_symbol(shape[i], is_counted) && !any_symbol(shape[i + 1], is_dim)) {
        sizes.fix(shape[i].extent);
      }
    }
  };
  for (const Node& node : trace.nodes) {
    if (counted.empty() || !std::holds_alternative<op::Reshape>(node.operation)) continue;
    protect(node.shape, trace.nodes[node.args[0]].shape);
    protect(trace.nodes[node.args[0]].shape, node.shape);
  }
}

}  // namespace pipevet::tensor
