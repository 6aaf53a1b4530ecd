#include "schedules/layers/nodes.h"

#include <algorithm>

namespace pipevet {
namespace {

using Kind = LayerNode::Kind;

Kind mlp_of(const Layer& layer) { return layer.has_experts() ? Kind::mlp : Kind::dense; }

Kind first_of(const Layer& layer) { return layer.spec.has_attn_node() ? Kind::attn : Kind::dense; }

Kind last_of(const Layer& layer) {
  if (layer.mtp) return Kind::mtp;
  if (layer.spec.mlp == Mlp::absent) return Kind::attn;
  return layer.has_experts() ? Kind::combine : Kind::dense;
}

bool has_node(const Layer& layer, Kind kind) {
  switch (kind) {
    case Kind::attn: return layer.spec.has_attn_node();
    case Kind::dense: return layer.spec.mlp == Mlp::dense;
    case Kind::mtp: return layer.mtp;
    default: return layer.has_experts();
  }
}

std::uint16_t index_of(const Layer* layer) { return layer == nullptr ? LayerNode::no_layer : layer->index; }

/// A list of the one buffer, or of none.
std::span<const Id> maybe(const Id& buffer) { return {&buffer, buffer == none ? 0U : 1U}; }

}  // namespace

std::optional<NodeWriter::Side> NodeWriter::side(Id pass) const {
  if (pass == none) return std::nullopt;
  const Pass& row = program_.passes[pass];
  Side side{pass, row.kind, model_.stages[row.stage], out_.buffer(row.in)};
  if (row.kind != Op::F) return side;
  side.last = side.stage.embedding ? Kind::embedding : Kind::entry;
  if (side.stage.loss) {
    side.last = Kind::loss;
  } else if (!side.stage.layers.empty()) {
    side.last_layer = &side.stage.layers.back();
    side.last = last_of(*side.last_layer);
  }
  return side;
}

void NodeWriter::write(Id step, const RunHook& run_hook) {
  step_ = step;
  stream_ = program_.steps[step].stream;
  std::optional<Side> f = side(program_.forward_of(step));
  std::optional<Side> b = side(program_.backward_of(step));
  if (b && b->direction == Op::W) return write_weights(*b);

  if (f) {
    record(*f, stream_);
    write_entry(*f);
  }
  if (b) {
    record(*b, stream_);
    if (run_hook) {
      run_hook(Hook::pre_backward, stream_);
      record(*b, stream_);
    }
    if (b->stage.loss) node(*b, Kind::loss);
  }
  write_layers(f ? &*f : nullptr, b ? &*b : nullptr);

  // Both results leave before the step ends, so that their transfers run beside what is left.
  if (f && run_hook) {
    wait(*f, comm_stream_);
    run_hook(Hook::post_forward, comm_stream_);
  }
  if (b) {
    if (run_hook) wait(*b, stream_);
    out_.use_stream(stream_);
    hand_over(*b);
    if (run_hook) run_hook(Hook::post_backward, stream_);
    if (delays(*b) && !b->stage.layers.empty()) weights(*b, Kind::attn, &b->stage.layers.front(), b->value);
  }
  if (f && f->stage.loss) node(*f, Kind::loss);
  if (b) write_entry(*b);
  if (f) wait(*f, stream_);
  if (b) wait(*b, stream_);
}

/// The backward of an empty stage has no node before this, and hands over its input.
void NodeWriter::hand_over(const Side& side) {
  out_.copy_pass(side.pass, side.value == out_.buffer(program_.passes[side.pass].in) ? none : side.value);
}

/// On one stream it is left out wherever it would do nothing and the pass has other nodes.
void NodeWriter::write_entry(Side& side) {
  const bool bare = side.stage.layers.empty() && !side.stage.loss;
  if (side.stage.embedding) {
    node(side, Kind::embedding);
  } else if (comm_stream_ != none || bare) {
    node(side, Kind::entry);
  }
}

void NodeWriter::write_weights(Side& side) {
  if (side.stage.loss) weights(side, Kind::loss, nullptr, none);
  for (const Layer& layer : std::views::reverse(side.stage.layers)) {
    for (const Kind kind : {Kind::mtp, mlp_of(layer), Kind::attn}) weights(side, kind, &layer, none);
  }
  weights(side, side.stage.embedding ? Kind::embedding : Kind::entry, nullptr, none);
  out_.copy_pass(side.pass, last_gradient_);
}

/// Forward layer i runs beside the i-th backward layer from the top. What is left of either runs alone.
void NodeWriter::write_layers(Side* forward, Side* backward) {
  const std::size_t ahead = forward == nullptr ? 0 : forward->stage.layers.size();
  const std::size_t behind = backward == nullptr ? 0 : backward->stage.layers.size();
  for (std::size_t i = 0; i < std::max(ahead, behind); ++i) {
    write_pair(forward, i < ahead ? &forward->stage.layers[i] : nullptr, backward,
               i < behind ? &backward->stage.layers[behind - 1 - i] : nullptr);
  }
}

/// Each all-to-all is issued so that compute of the other pass runs beside it.
void NodeWriter::write_pair(Side* forward, const Layer* ahead, Side* backward, const Layer* behind) {
  const auto run = [&](Side* side, const Layer* layer, Kind kind) {
    if (layer == nullptr) return;
    const Kind own = kind == Kind::mlp ? mlp_of(*layer) : kind;
    if (has_node(*layer, own)) node(*side, own, layer);
  };
  const auto f = [&](Kind kind) { run(forward, ahead, kind); };
  const auto b = [&](Kind kind) { run(backward, behind, kind); };
  const bool delayed = behind != nullptr && delays(*backward);

  b(Kind::mtp);
  b(Kind::combine);
  f(Kind::attn);
  b(Kind::mlp);
  f(Kind::dispatch);
  if (delayed) weights(*backward, mlp_of(*behind), behind, backward->value);
  b(Kind::dispatch);
  if (model_.early_release) b(Kind::attn);
  f(Kind::mlp);
  f(Kind::combine);
  if (!model_.early_release) b(Kind::attn);
  f(Kind::mtp);
  // The lowest layer's is held back, to run beside the p2p of the hooks.
  if (delayed && behind != &backward->stage.layers.front()) {
    weights(*backward, Kind::attn, behind, backward->value);
  }
}

void NodeWriter::node(Side& side, Kind kind, const Layer* layer) {
  const bool split = delays(side) && (kind == Kind::attn || kind == Kind::mlp || kind == Kind::dense);
  const LayerNode node{kind, split ? Op::I : side.direction, index_of(layer), side.pass};
  const Id stream = node.computes() || comm_stream_ == none ? stream_ : comm_stream_;
  wait(side, stream);
  // FSDP takes a whole layer as its unit, and the embedding and the loss as one each.
  const bool starts_unit = layer == nullptr ? kind != Kind::entry : kind == first_of(*layer);
  const bool ends_unit = layer == nullptr ? kind != Kind::entry : kind == last_of(*layer);
  const bool forward = side.direction == Op::F;
  if (model_.gathers_layers && (forward ? starts_unit : ends_unit)) {
    exchange_shards(node, CollectiveKind::all_gather);
  }
  node.computes() ? compute(side, node) : exchange(side, node);
  if (model_.reduces_layers && !forward && starts_unit) exchange_shards(node, CollectiveKind::reduce_scatter);
  if (side.direction != Op::F) last_gradient_ = side.value;
  if (kind == side.last && layer == side.last_layer) {
    hand_over(side);
    result_stream_ = stream;
  }
  record(side, stream);
}

/// A weight gradient uses no event. It follows its input gradient on the same stream.
void NodeWriter::weights(const Side& side, Kind kind, const Layer* layer, Id gradient) {
  if (layer != nullptr && !has_node(*layer, kind)) return;
  const LayerNode node{kind, Op::W, index_of(layer), side.pass};
  out_.use_stream(stream_);
  last_gradient_ = out_.scratch();
  out_.kernel(to_string(node), maybe(gradient), maybe(last_gradient_));
  out_.tag(step_, node);
}

/// A kernel, between the collectives that tensor and context parallelism put around it.
void NodeWriter::compute(Side& side, const LayerNode& node) {
  using enum CollectiveKind;
  const bool forward = node.direction == Op::F;
  const bool sharded = node.kind != Kind::entry && node.kind != Kind::mlp && node.kind != Kind::mtp;
  // The embedding starts from token ids, and the loss ends in a number that every rank has whole.
  const bool takes_sequence = sharded && node.kind != (forward ? Kind::embedding : Kind::loss);
  const bool gives_sequence = sharded && node.kind != (forward ? Kind::loss : Kind::embedding);

  if (takes_sequence && model_.sequence_parallel) collective(side, node, Kind::tp, groups_.tp, all_gather);
  if (node.kind == Kind::attn) collective(side, node, Kind::cp, groups_.cp, all_gather);
  const Id result = out_.scratch();
  out_.kernel(to_string(node), maybe(side.value), maybe(result));
  out_.tag(step_, node);
  side.value = result;
  if (node.kind == Kind::attn && !forward) collective(side, node, Kind::cp, groups_.cp, reduce_scatter);
  if (gives_sequence || (forward && node.kind == Kind::loss)) {
    collective(side, node, Kind::tp, groups_.tp,
               gives_sequence && model_.sequence_parallel ? reduce_scatter : all_reduce);
  }
}

/// Tokens are gathered over the experts' tensor ranks on the way in, and scattered on the way out.
void NodeWriter::exchange(Side& side, const LayerNode& node) {
  const bool inwards = (node.kind == Kind::dispatch) == (node.direction == Op::F);
  if (!inwards) collective(side, node, Kind::etp, groups_.etp, CollectiveKind::reduce_scatter);
  collective(side, node, node.kind, groups_.ep, CollectiveKind::all_to_all);
  if (inwards) collective(side, node, Kind::etp, groups_.etp, CollectiveKind::all_gather);
}

/// These hold their stream, as a call with async_op=False does.
void NodeWriter::collective(Side& side, LayerNode node, Kind axis, Id comm, CollectiveKind kind) {
  if (comm == none) return;
  const Id result = out_.scratch();
  out_.step(Op::wait,
            out_.collective(comm, {.kind = kind, .in = side.value, .out = result, .owner = {node.kind}}));
  side.value = result;
  node.kind = axis;
  out_.tag(step_, node);
}

/// FSDP prefetches, so the step stands for the part of the traffic that no compute hides.
void NodeWriter::exchange_shards(LayerNode node, CollectiveKind kind) {
  if (groups_.dp == none) return;
  out_.step(Op::wait, out_.collective(groups_.dp, {.kind = kind, .owner = {node.kind}}));
  node.kind = Kind::dp;
  out_.tag(step_, node);
}

void NodeWriter::record(Side& side, Id stream) {
  if (comm_stream_ == none) return;
  out_.use_stream(stream);
  side.event = out_.step(Op::record);
  out_.tag(step_, {.kind = Kind::event, .direction = side.direction, .pass = side.pass});
}

void NodeWriter::wait(const Side& side, Id stream) {
  out_.use_stream(stream);
  if (comm_stream_ == none) return;
  out_.step(Op::wait, side.event);
  out_.tag(step_, {.kind = Kind::event, .direction = side.direction, .pass = side.pass});
}

}  // namespace pipevet
