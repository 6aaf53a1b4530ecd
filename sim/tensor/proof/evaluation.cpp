#include "sim/tensor/proof/evaluation.h"

#include <algorithm>
#include <utility>

namespace pipevet::tensor {
namespace {

using Shared = std::shared_ptr<const Cells>;

Shared share(Cells cells) { return std::make_shared<const Cells>(std::move(cells)); }

/// The size of each label of a contraction.
std::map<Id, Size> sizes_of(const op::Contract& labels, const Node& node, const Trace& trace) {
  std::map<Id, Size> sizes;
  for (const Id i : ids(count(labels.out))) sizes[labels.out[i]] = node.shape[i].extent;
  for (const Id side : ids(count(node.args))) {
    const std::vector<Id>& own = labels.in.at(side);
    for (const Id i : ids(count(own))) sizes[own[i]] = trace.nodes[node.args[side]].shape[i].extent;
  }
  return sizes;
}

Field logarithm(Field x) { return (x - Field(1) + Field().scrambled()).unscrambled(); }

Field apply(const op::Apply& function, Field symbol, Field x, bool known) {
  using enum op::Apply::Kind;
  if (function.kind == reciprocal) return x.inverse();
  if (function.kind == exp) return x.scrambled() - Field().scrambled() + Field(1);
  if (function.kind == log) return logarithm(x);
  if (function.kind == infinity) return Field() - logarithm(Field());
  if (function.kind == square) return x * x;
  if (function.kind == vanishing || function.kind == sqrt) return x * x.through(symbol);
  const auto number = known && function.kind >= is_negative ? x.as_rational() : std::nullopt;
  if (!number) return x.through(symbol);
  if (function.kind == floor) return Field(number->floor());
  const bool holds = function.kind == is_zero ? *number == 0 : *number < 0;
  return Field(holds ? 1 : 0);
}

/// One of `parts` runs of a dimension. The extents become those of the result.
Cells part_of(const Cells& whole, Extents& extents, Id dim, std::size_t index, std::size_t parts) {
  const Along source(extents, dim);
  extents[dim] /= parts;
  Cells part(product(extents));
  add_run(whole, source, index * extents[dim], part, {extents, dim}, 0, extents[dim]);
  return part;
}

}  // namespace

/// Computes a node that needs no other rank.
class Evaluation::Rank {
 public:
  Rank(Evaluation& all, Id rank, const Trace& trace, Id id)
      : all_(all),
        miniature_(all.experiment_.miniature),
        rank_(rank),
        trace_(trace),
        id_(id),
        node_(trace.nodes[id]),
        extents_(miniature_.extents(node_.shape)) {}

  Tensor compute() {
    known_ = std::ranges::all_of(node_.shape, [&](const Dim& dim) { return all_.is_known(dim.extent); }) &&
             std::ranges::all_of(ids(count(node_.args)), [&](Id i) { return arg(i).known; });
    Shared cells = std::visit([&](const auto& operation) { return run(operation); }, node_.operation);
    return {std::move(cells), known_};
  }

 private:
  const Tensor& arg(Id i) const {
    return (rank_ == one_device ? all_.reference_ : all_.ranks_[rank_])[node_.args[i]];
  }
  const Cells& x() const { return *arg(0).cells; }
  const Shape& x_shape() const { return trace_.nodes[node_.args[0]].shape; }
  Id position(const Axes& axes) const { return all_.experiment_.mesh.grid.index(rank_, axes); }

  /// One of the positions that the block counts through on one device, as an id is meant to be.
  Field sample_id(Field choice) const {
    std::set<Size> ranges = position_ranges(all_.experiment_.reference);
    if (ranges.empty()) ranges = {16};
    const Size range =
        *std::next(ranges.begin(), static_cast<std::ptrdiff_t>(all_.probe_.point % ranges.size()));
    return Field(static_cast<std::int64_t>(choice.bits() % miniature_.extent(range))) *
           miniature_.weight(range);
  }

  Shared run(const op::Symbols& symbols) {
    known_ = all_.probe_.concrete && node_.dtype == Dtype::integer && symbols.partial.empty();
    const Field name = Field::symbol(symbols.name).element(all_.probe_.point);
    Shared& whole = all_.symbols_[{symbols.name, product(extents_)}];
    if (!whole) {
      Cells cells(product(extents_));
      for (std::size_t i = 0; i < cells.size(); ++i) {
        cells[i] = known_ ? sample_id(name.element(i)) : name.element(i);
      }
      whole = share(std::move(cells));
    }
    if (symbols.partial.empty()) return whole;
    // An equal share, and symbols of its own that cancel in the sum over the ranks.
    const Size members = size_of(symbols.partial);
    const Field own = name.scrambled().element(position(symbols.partial));
    const Field next = name.scrambled().element((position(symbols.partial) + 1) % miniature_.extent(members));
    Cells term;
    add_scaled(term, *whole, miniature_.value(1 / members));
    for (std::size_t i = 0; i < term.size(); ++i) term[i] += own.element(i) - next.element(i);
    return share(std::move(term));
  }

  Shared run(const op::Reference& reference) {
    known_ = false;
    if (rank_ == one_device) return share(Cells(product(extents_)));
    return all_.reference_[all_.experiment_.reference.claims.at(reference.claim).node].cells;
  }

  Shared run(const op::Constant& constant) {
    Cells cells;
    for (const Size& value : constant.values) {
      known_ = known_ && all_.is_known(value);
      cells.push_back(miniature_.value(value));
    }
    if (cells.size() == 1) cells = Cells(product(extents_), cells.front());
    return share(std::move(cells));
  }

  Shared run(const op::Arange& /*arange*/) const {
    const Field step = miniature_.weight(node_.shape[0].extent);
    Cells cells(extents_[0]);
    for (std::size_t i = 1; i < cells.size(); ++i) cells[i] = cells[i - 1] + step;
    return share(std::move(cells));
  }

  Shared run(const op::Seed& seed) const {
    const Id only = all_.probe_.only_root;
    return share({Field(only == none || only == seed.root ? 1 : 0)});
  }

  Shared run(const op::Apply& function) {
    const bool has_pole = function.kind == op::Apply::singular || function.kind == op::Apply::log ||
                          function.kind == op::Apply::reciprocal;
    if (has_pole && !all_.singularity_ && std::ranges::any_of(x(), &Field::is_zero)) {
      all_.singularity_ = {rank_, id_};
    }
    known_ = known_ && function.kind >= op::Apply::square;
    const Field symbol = Field::symbol(function.name);
    Cells cells = x();
    for (Field& cell : cells) {
      const Field argument = std::exchange(cell, apply(function, symbol, cell, known_));
      if (function.kind == op::Apply::sqrt) all_.radicands_[cell] = argument;
      if (function.kind == op::Apply::square && all_.radicands_.contains(argument)) {
        cell = all_.radicands_[argument];
      }
    }
    return share(std::move(cells));
  }

  Shared run(const op::Add& /*add*/) const {
    Cells cells = x();
    add_scaled(cells, *arg(1).cells, Field(1));
    return share(std::move(cells));
  }

  Shared run(const op::Contract& labels) const {
    std::map<Id, std::size_t> extents;
    Field weight(1);
    for (const auto& [label, size] : sizes_of(labels, node_, trace_)) {
      extents[label] = miniature_.extent(size);
      if (std::ranges::count(labels.out, label) == 0) weight = weight * miniature_.weight(size);
    }
    Cells cells = contract(labels, extents, x(), node_.args.size() == 2 ? *arg(1).cells : Cells{Field(1)});
    for (Field& cell : cells) cell = cell * weight;
    return share(std::move(cells));
  }

  Shared run(const op::Reshape& /*reshape*/) const { return arg(0).cells; }

  Shared run(const op::Take& take) const { return move_runs(take.dim, take.runs, true); }
  Shared run(const op::Put& put) const { return move_runs(put.dim, put.runs, false); }

  Shared move_runs(Id dim, const std::vector<Run>& runs, bool taking) const {
    const Along source(miniature_.extents(x_shape()), dim);
    const Along target(extents_, dim);
    Cells cells(product(extents_));
    std::size_t packed = 0;
    for (const Run& run : runs) {
      const std::size_t start = miniature_.extent(run.start);
      const std::size_t length = miniature_.extent(run.length);
      add_run(x(), source, taking ? start : packed, cells, target, taking ? packed : start, length);
      packed += length;
    }
    return share(std::move(cells));
  }

  Shared run(const op::Extreme& extreme) {
    known_ = false;
    const Along along(miniature_.extents(x_shape()), extreme.dim);
    Cells cells(product(extents_));
    for (std::size_t i = 0; i < cells.size(); ++i) cells[i] = extreme_of(along.line(x(), i), extreme.which);
    return share(std::move(cells));
  }

  Shared run(const op::Ties& ties) const {
    const Along along(extents_, ties.dim);
    Cells cells(x().size());
    for (std::size_t i = 0; i < along.outer * along.inner; ++i) {
      const Cells line = along.line(x(), i);
      const std::multiset<Field> all(line.begin(), line.end());
      for (std::size_t j = 0; j < line.size(); ++j) {
        cells[along.at(i, j)] = Field(static_cast<std::int64_t>(all.count(line[j])));
      }
    }
    return share(std::move(cells));
  }

  /// Whether a score is chosen depends on itself and on all of its row, in any order.
  Shared run(const op::TopK& top) {
    known_ = false;
    const Field weight = miniature_.weight(node_.shape.back().extent);
    const Field k = miniature_.value(top.k).through(Field::symbol("top"));
    Cells cells = x();
    for (std::size_t first = 0; first < cells.size(); first += extents_.back()) {
      const std::span row = std::span(cells).subspan(first, extents_.back());
      Field all = k;
      for (const Field score : row) all += weight * score.through(k);
      for (Field& score : row) score = score.through(all);
    }
    return share(std::move(cells));
  }

  Shared run(const op::Exchange& exchange) const {
    const Move& move = exchange.move;
    if (move.kind != Move::slice || move.axes.empty()) return arg(0).cells;
    Extents extents = miniature_.extents(x_shape());
    return share(part_of(x(), extents, move.dim, position(move.axes), miniature_.extent(size_of(move.axes))));
  }

  Evaluation& all_;
  const Miniature& miniature_;
  Id rank_;
  const Trace& trace_;
  Id id_;
  const Node& node_;
  Extents extents_;
  bool known_ = false;
};

Evaluation::Evaluation(const Experiment& experiment, Probe probe)
    : experiment_(experiment), probe_(probe), ranks_(experiment.mesh.ranks.size()) {
  advance(one_device, count(experiment.reference.nodes));
  for (const std::vector<Member>& members : experiment.meetings.order) {
    for (const Member& member : members) advance(member.rank, member.node);
    exchange(members);
  }
  for (const Id rank : ids(count(ranks_))) advance(rank, count(experiment.mesh.ranks[rank].nodes));
}

void Evaluation::advance(Id rank, Id end) {
  const Trace& trace = rank == one_device ? experiment_.reference : experiment_.mesh.ranks[rank];
  std::vector<Tensor>& done = rank == one_device ? reference_ : ranks_[rank];
  while (done.size() < end) done.push_back(Rank(*this, rank, trace, count(done)).compute());
}

Cells Evaluation::summed(const std::vector<Id>& nodes, Id rank, const Axes& axes) const {
  const Field weight = experiment_.miniature.weight(size_of(axes));
  Cells total;
  for (const Id member : experiment_.mesh.grid.group(rank, axes)) {
    if (nodes[member] == none || at(member, nodes[member]).size() != at(rank, nodes[rank]).size()) continue;
    add_scaled(total, at(member, nodes[member]), weight);
  }
  return total;
}

namespace {

Cells reduce(const Move& move, const std::vector<Shared>& inputs, const Miniature& miniature) {
  const Size members = size_of(move.axes);
  Cells total(inputs.front()->size());
  if (move.reduction < Move::max) {
    const Field weight =
        miniature.weight(members) * miniature.value(move.reduction == Move::mean ? 1 / members : 1);
    for (const Shared& input : inputs) add_scaled(total, *input, weight);
    return total;
  }
  for (std::size_t i = 0; i < total.size(); ++i) {
    Cells values;
    for (const Shared& input : inputs) values.push_back((*input)[i]);
    total[i] = extreme_of(std::move(values), move.reduction);
  }
  return total;
}

/// What the member at `receiver` gets from an all_gather or an all_to_all.
Cells gather(const Move& move, const std::vector<Shared>& inputs, const Extents& extents,
             std::size_t receiver) {
  Cells joined(inputs.front()->size() * (move.splits() ? 1 : inputs.size()));
  for (std::size_t sender = 0; sender < inputs.size(); ++sender) {
    Extents sent = extents;
    const Cells part =
        move.splits() ? part_of(*inputs[sender], sent, move.dim, receiver, inputs.size()) : *inputs[sender];
    const Along source(sent, move.joined);
    sent[move.joined] *= inputs.size();
    add_run(part, source, 0, joined, {sent, move.joined}, sender * source.length, source.length);
  }
  return joined;
}

/// What each member gets.
std::vector<Shared> perform(const Move& move, std::vector<Shared> inputs, const Extents& extents,
                            const Miniature& miniature) {
  const auto members = static_cast<std::int64_t>(inputs.size());
  const std::int64_t peer = ((move.peer % members) + members) % members;
  if (move.kind == Move::shift) {
    std::ranges::rotate(inputs, inputs.end() - peer);
    return inputs;
  }
  Shared common = *(inputs.begin() + peer);
  if (move.kind == Move::all_gather) common = share(gather(move, inputs, extents, 0));
  if (move.sums() || move.kind == Move::all_reduce) common = share(reduce(move, inputs, miniature));
  std::vector<Shared> results(inputs.size(), common);
  for (const Id i : ids(count(results))) {
    Extents part = extents;
    if (move.kind == Move::reduce_scatter) {
      results[i] = share(part_of(*common, part, move.dim, i, results.size()));
    }
    if (move.kind == Move::all_to_all) results[i] = share(gather(move, inputs, extents, i));
    if (move.kind == Move::reduce && i != peer) results[i] = share(Cells(common->size()));
  }
  return results;
}

}  // namespace

void Evaluation::exchange(const std::vector<Member>& members) {
  const std::deque<Node>& nodes = experiment_.mesh.ranks[members[0].rank].nodes;
  const Node& call = nodes[members[0].node];
  const Move& move = call.exchange()->move;
  bool known = move.reduction < Move::max && is_known(size_of(move.axes));
  std::vector<Shared> inputs;
  for (const auto& [rank, node] : members) {
    const Tensor& input = ranks_[rank][experiment_.mesh.ranks[rank].nodes[node].args[0]];
    inputs.push_back(input.cells);
    known = known && input.known;
  }
  const Miniature& miniature = experiment_.miniature;
  const std::vector<Shared> results =
      perform(move, std::move(inputs), miniature.extents(nodes[call.args[0]].shape), miniature);
  for (const Id i : ids(count(members))) ranks_[members[i].rank].push_back({results[i], known});
}

Experiment::Cost Experiment::cost() const {
  // What it takes to handle a node at all, and to invert an element, in products.
  constexpr double overhead = 500;
  constexpr double inversion = 120;
  const auto cells_of = [&](auto&& extents) {
    double cells = 1;
    for (const Size& extent : extents) cells *= static_cast<double>(miniature.extent(extent));
    return cells;
  };
  Cost cost;
  const auto add = [&](const Trace& trace, bool shares_globals) {
    for (const Node& node : trace.nodes) {
      const bool shared = std::holds_alternative<op::Reshape>(node.operation) ||
                          std::holds_alternative<op::Reference>(node.operation) ||
                          (shares_globals && std::holds_alternative<op::Symbols>(node.operation));
      const double cells = shared ? 0 : cells_of(std::views::transform(node.shape, &Dim::extent));
      const auto* labels = std::get_if<op::Contract>(&node.operation);
      const auto* function = std::get_if<op::Apply>(&node.operation);
      cost.cells += cells;
      cost.work +=
          overhead +
          (function != nullptr && function->kind == op::Apply::reciprocal ? inversion * cells : cells);
      if (labels != nullptr) cost.work += cells_of(std::views::values(sizes_of(*labels, node, trace)));
    }
  };
  add(reference, false);
  for (const Trace& trace : mesh.ranks) add(trace, true);
  return cost;
}

}  // namespace pipevet::tensor
