// Collectives, each with a backward of the author's choice.

#include <fmt/core.h>

#include <algorithm>

#include "sim/tensor/functions/functions.h"

namespace pipevet::tensor {
namespace {

/// The backward that makes each move's gradient the mathematical one.
Move::Kind transpose_of(Move::Kind kind) {
  switch (kind) {
    case Move::slice: return Move::pad;
    case Move::all_gather: return Move::reduce_scatter;
    case Move::reduce_scatter: return Move::all_gather;
    case Move::broadcast: return Move::reduce;
    default: return kind;
  }
}

std::optional<Move> backward_of(const Call& call, const Move& forward) {
  const Value& chosen = call["backward"];
  if (forward.reduction >= Move::max) return std::nullopt;
  // One device has no such call, and so nothing there that cuts the graph.
  if (call.is_given("backward") && !call.has("backward")) {
    return call.tape().world().one_device ? std::optional(Move{}) : std::nullopt;
  }
  const auto kind = call.has("backward") ? move_named(chosen.text) : transpose_of(forward.kind);
  if (!kind || kind == Move::broadcast) {
    throw InvalidInput(
        "a backward is identity, all_reduce, all_gather, reduce_scatter, slice, pad, all_to_all, shift, "
        "reduce or None");
  }
  Move backward = forward;
  backward.kind = *kind;
  if (!chosen.items.empty()) backward.axes = as_axes(chosen.items.size() == 1 ? chosen.items[0] : chosen);
  if (backward.axes.empty() && kind != Move::identity) {
    throw InvalidInput(fmt::format("name the axis of this backward, as in backward={}(tp)", name(*kind)));
  }
  if (kind != Move::all_reduce) backward.reduction = Move::sum;
  if (forward.kind == Move::all_to_all) std::swap(backward.dim, backward.joined);
  if (kind == Move::shift) backward.peer = forward.kind == Move::shift ? -forward.peer : -1;
  if (kind == Move::reduce && forward.kind != Move::broadcast) backward.peer = 0;
  return backward;
}

Move move_of(const Call& call, Id x) {
  Move move{move_named(call.name()).value_or(Move::identity)};
  if (call.is_given("axis")) move.axes = call.axes();
  move.dim = call.is_given("dim") ? call.dim(x) : 0;
  move.joined = move.dim;
  if (move.kind == Move::all_to_all) {
    move.dim = call.dim(x, "split");
    move.joined = call.dim(x, "concat");
  }
  if (call.has("op")) {
    const auto reduction = reduction_named(call["op"].text);
    if (!reduction) throw InvalidInput("'op' is sum, mean, max or min");
    move.reduction = *reduction;
  }
  if (move.kind == Move::shift) move.peer = call.has("by") ? call.integer("by") : 1;
  if (call.has("root")) {
    move.peer = call.integer("root");
    if (move.peer < 0 || move.peer >= call.tape().sizes().given(size_of(move.axes))) {
      throw Fault(Rule::collective_mismatch,
                  fmt::format("{} has no rank {}", text(call.tape().sizes(), move.axes), move.peer));
    }
  }
  return move;
}

/// Each rank puts its rows among zeros, and these are summed. The backward then ends in taking them back.
Id gather_unevenly(Tape& tape, Id x, op::Exchange exchange) {
  const Id dim = exchange.move.dim;
  const Size own = tape.shape(x)[dim].extent;
  const std::size_t turn = tape.trace().uneven_lengths.size();
  tape.trace().uneven_lengths.push_back(own);
  tape.sizes().fix(size_of(exchange.move.axes));
  Size start = 0;
  Size total = 0;
  for (const Id member : tape.group(exchange.move.axes)) {
    const std::vector<Size>& theirs = (*tape.world().earlier)[member].uneven_lengths;
    if (member == tape.rank()) start = total;
    total = tape.sizes().add(total, member != tape.rank() && turn < theirs.size() ? theirs[turn] : own);
  }
  exchange.move.kind = Move::all_reduce;
  exchange.name = "all_gather";
  if (std::optional<Move>& backward = exchange.backward) {
    if (backward->kind != Move::slice && backward->kind != Move::reduce_scatter) {
      throw InvalidInput("the backward of an uneven gather is slice, reduce_scatter or None");
    }
    backward->kind = backward->kind == Move::slice ? Move::identity : Move::all_reduce;
  }
  return tape.exchange(tape.put(x, dim, {{start, own}}, total), std::move(exchange));
}

Value collective(const Call& call) {
  Tape& tape = call.tape();
  const Id x = call.tensor();
  const Move move = move_of(call, x);
  op::Exchange exchange{move, backward_of(call, move)};
  const bool uneven = call.flag("uneven") && !tape.live(move.axes).empty();
  return Value::at(uneven ? gather_unevenly(tape, x, std::move(exchange))
                          : tape.exchange(x, std::move(exchange)));
}

constexpr auto functions = std::to_array<Function>({
    {"all_reduce", "x axis op? backward?", collective},
    {"all_gather", "x dim axis uneven? backward?", collective},
    {"reduce_scatter slice", "x dim axis backward?", collective},
    {"all_to_all", "x split concat axis backward?", collective},
    {"broadcast", "x axis root? backward?", collective},
    {"shift", "x axis by? backward?", collective},
    {"copy", "x backward?", collective},
});

}  // namespace

std::span<const Function> collective_functions() { return functions; }

std::optional<Move::Reduction> reduction_named(std::string_view text) {
  constexpr auto names = std::to_array<std::string_view>({"sum", "mean", "max", "min"});
  const auto* found = std::ranges::find(names, text);
  return found == names.end() ? std::nullopt
                              : std::optional(static_cast<Move::Reduction>(found - names.begin()));
}

}  // namespace pipevet::tensor
