#include "sim/cost/layer_cost.h"

#include <algorithm>
#include <cmath>
#include <map>

namespace pipevet {
namespace {

using kinds::Exchange;
using kinds::Role;

// The host's time for these, in launches of a plain kernel.
constexpr double collective_launches = 3;
constexpr double pass_launches = 12;
/// To read the experts' token counts, the host waits for the GPU, which then waits for this many launches.
constexpr double restart_launches = 10;

/// The host runs ahead of the GPU, but never far, so the slower of the two does not wholly hide the other.
double together(double gpu, double host) { return std::sqrt(std::hypot(gpu * gpu, host * host)); }

/// How many of `places` a token goes to, if it draws one so many times.
double distinct(double places, double draws) {
  return places * (1 - std::pow(1 - (1 / std::max(places, 1.0)), draws));
}

/// Values of the tensor that passes from layer to layer, on one context rank.
double gathered_values(const Job& job) { return job.microbatch_tokens() / job.mesh.cp * job.shape.hidden; }

/// How much of an operation's result Recompute::products keeps, and the values in that result.
std::pair<double, double> kept_result(const kinds::Operation& operation) {
  if (const auto* scores = std::get_if<kinds::Scores>(&operation.kernel))
    return {1, scores->queries * scores->v_dim};
  const auto* product = std::get_if<kinds::Product>(&operation.kernel);
  if (product == nullptr || operation.role == Role::expert) return {0, 0};
  return {0.5, product->rows * product->out};
}

}  // namespace

double hidden_bytes(const Job& job) {
  return gathered_values(job) / (job.sequence_parallel ? job.mesh.tp : 1) * job.precision.value;
}

struct LayerPricer::Draft {
  const kinds::Listing& listing;
  std::map<LayerNode::Kind, OpCost> compute{};
  std::map<Role, OpCost> by_role{};
  double offloaded = 0;  ///< Bytes that go to the host in the forward, and come back in the backward.
  LayerCost layer_cost{};

  LayerCost::Node& operator[](LayerNode::Kind kind) { return layer_cost.nodes.at(kind); }
  OpCost all_compute() const {
    OpCost all;
    for (const auto& [kind, cost] : compute) all = all + cost;
    return all;
  }
  /// The node with which the backward starts.
  OpCost& last() { return compute.rbegin()->second; }
};

double LayerCost::ms(const LayerNode& node, bool paired) const {
  const Node& price = nodes.at(node.kind);
  const bool forward = node.direction == Op::F;
  if (!node.computes()) {
    return forward ? price.forward / price.forward_calls : price.input / price.backward_calls;
  }
  if (forward) return price.forward * (paired ? paired_stretch : forward_stretch);
  const double backward =
      (node.direction == Op::W ? 0 : price.input) + (node.direction == Op::I ? 0 : price.weight);
  return backward * (paired ? paired_stretch : backward_stretch);
}

/// The largest of n normal samples lies about sqrt(2 ln n) deviations above their mean.
LayerPricer::LayerPricer(const Job& job, const Gpu& gpu, const Kernels& kernels, const Links& links)
    : job_(job),
      gpu_(gpu),
      kernels_(kernels),
      links_(links),
      launch_ms_(gpu.launch_us / 1e3),
      pace_(1 + (gpu.speed_spread * std::sqrt(2 * std::log(job.gpus)))) {}

double LayerPricer::pass_ms() const { return pass_launches * launch_ms_; }

/// What traffic adds to the compute that it runs beside: what is left of it, and what it takes away.
double LayerPricer::beside(double traffic, double compute) const {
  return std::max(traffic - compute, 0.0) + (gpu_.overlap_cost * std::min(traffic, compute));
}

double LayerPricer::tensor_ms(double values, double bytes_of_value) const {
  return links_.gather({job_.mesh.tp, 1}, values * bytes_of_value);
}

/// An offloaded tensor is back on the GPU while its node's backward runs.
void LayerPricer::add_node(Draft& draft, const kinds::Node& node) const {
  const auto price = [&](Id first, Id end) {
    OpCost sum;
    for (const Id row : ids(first, end)) {
      const OpCost cost = kernels_.price(node.operations[row]);
      OpCost& of_role = draft.by_role[node.operations[row].role];
      of_role = of_role + cost;
      sum = sum + cost;
    }
    return sum;
  };
  OpCost total;
  double offloaded = 0;
  Id done = 0;
  const auto keep_until = [&](Id end) {
    total = total + price(done, end);
    for (const Id row : ids(done, end)) {
      const kinds::Operation& operation = node.operations[row];
      if (operation.offload && job_.offload.modules.contains(*operation.offload)) {
        offloaded += operation.saved * job_.offload.fraction;
      }
    }
  };
  for (const kinds::Checkpoint& checkpoint : node.checkpoints) {
    keep_until(checkpoint.first);
    total = total + price(checkpoint.first, checkpoint.end).recomputed(checkpoint.kept);
    done = checkpoint.end;
  }
  keep_until(count(node.operations));
  total.saved -= offloaded;
  total.scratch += offloaded;
  draft.offloaded += offloaded;
  draft.compute[node.kind] = total;
}

LayerPricer::Draft LayerPricer::draft_of(const kinds::Listing& listing) const {
  Draft draft{listing};
  for (const kinds::Node& node : listing.nodes) add_node(draft, node);
  for (const kinds::Operation& operation : listing.operations()) draft.layer_cost.weights.add(operation);
  return draft;
}

/// Each pair of products has a gather before it and a scatter after, or one all-reduce. The backward of the
/// first product always runs beside its traffic, and with --tp-comm-overlap so does all the rest.
void LayerPricer::add_tensor_traffic(Draft& draft) const {
  const bool sequence = job_.sequence_parallel;
  double scatter = 0;
  double gather = 0;
  for (const Exchange& exchange : draft.listing.exchanges) {
    if (exchange.kind != Exchange::tensor) continue;
    scatter += tensor_ms(exchange.values, job_.precision.value);
    gather += tensor_ms(exchange.values, sequence ? job_.precision.operand() : job_.precision.value);
  }
  const double products = draft.by_role[Role::projection].forward.ms;
  const auto exposed = [&](double ms) { return job_.overlap.tp ? beside(ms, products) : ms; };
  const auto nodes = draft.compute.count(LayerNode::attn) + draft.compute.count(LayerNode::dense);
  const auto calls = static_cast<Id>(nodes * (sequence ? 2 : 1));
  draft[LayerNode::tp] = {.forward = exposed(gather + scatter),
                          .input = (sequence ? exposed(gather) : 0) + beside(gather + scatter, products),
                          .forward_calls = calls,
                          .backward_calls = calls};
}

void LayerPricer::add_context_traffic(Draft& draft, const Exchange& exchange) const {
  const Group group{job_.mesh.cp, job_.mesh.tp};
  const double bytes = exchange.values * job_.precision.value;
  LayerCost::Node& node = draft[LayerNode::cp];
  node.backward_calls = 2;
  if (exchange.kind == Exchange::context_all_to_all) {
    node.input = node.forward += links_.all_to_all(group, bytes);
  } else if (exchange.kind == Exchange::context_gather) {
    node.forward = links_.gather(group, bytes * group.size);
    node.input = 2 * node.forward;
  } else {
    // The gradients of the keys and values go round with them.
    const auto ring = [&](double size) {
      return (group.size - 1) * links_.send(links_.nodes(group) > 1, size);
    };
    const OpCost& core = draft.by_role[Role::core];
    node.forward = beside(ring(bytes), core.forward.ms);
    node.input = beside(ring(2 * bytes),
                        (job_.recompute.has(Recompute::core_attn) ? core.recomputed(0) : core).input.ms);
  }
}

/// DeepEP sends a token once to each node that has one of its experts, and there once to each GPU.
double LayerPricer::exchange_ms(double values) const {
  const Group group{job_.mesh.ep, job_.mesh.etp};
  const double all = values * job_.precision.value;
  if (job_.dispatcher == Dispatcher::alltoall) return links_.all_to_all(group, all * job_.routed_copies());
  if (job_.dispatcher == Dispatcher::allgather) return links_.gather(group, all * group.size);

  const Experts& experts = job_.shape.experts;
  const auto reached = [&](double places) {
    const double open = places >= experts.groups ? places * experts.group_topk / experts.groups
                                                 : distinct(places, experts.group_topk);
    return std::min(distinct(open, experts.topk), places) * (places - 1) / places;
  };
  return links_.routed(group, all * reached(links_.nodes(group)), all * reached(group.size));
}

void LayerPricer::add_expert_traffic(Draft& draft, double values) const {
  const double repeats = job_.recompute.has(Recompute::moe) ? 1 : 0;
  const OpCost shared = job_.overlap.shared_experts ? draft.by_role[Role::shared] : OpCost();
  const double forward = beside(exchange_ms(values), shared.forward.ms / 2);
  const double backward =
      beside(exchange_ms(values), (shared.input + shared.weight).ms / 2) + (repeats * forward);
  draft[LayerNode::dispatch] = draft[LayerNode::combine] = {forward, backward};

  const Id etp = job_.mesh.etp;
  const double both = 2 * links_.gather({etp, 1}, values * job_.routed_copies() * etp * job_.precision.value);
  draft[LayerNode::etp] = {
      .forward = both, .input = both * (1 + repeats), .forward_calls = 2, .backward_calls = 2};

  const double restart = job_.capacity > 0 ? 0 : restart_launches * launch_ms_;
  OpCost& experts = draft.compute[LayerNode::mlp];
  experts = experts + OpCost{{restart}, {repeats * restart}};
}

/// Copies to and from the host run beside the layer. What they outlast is counted as the layer's own time.
void LayerPricer::add_host_traffic(Draft& draft) const {
  const Weights& weights = draft.layer_cost.weights;
  const double shard = job_.offload.shards ? Replicas(job_, links_).share(weights.all) * 4 : 0;
  if (draft.offloaded + shard == 0) return;
  const double copy = links_.to_host(draft.offloaded + shard);
  const OpCost all = draft.all_compute();
  draft.last() = draft.last() + OpCost{{std::max(copy - all.forward.ms, 0.0)},
                                       {std::max(copy - (all.input + all.weight).ms, 0.0)}};
}

/// FSDP gathers the next layer's weights, and reduces the last one's gradients, while a layer computes.
void LayerPricer::add_shard_traffic(Draft& draft) const {
  const bool gathers = job_.gathers_layers();
  const bool reduces = job_.reduces_layers();
  if ((!gathers && !reduces) || job_.mesh.cp * job_.mesh.dp == 1) return;
  const auto time = [&](const WeightCount& weights, double bytes) {
    const auto [dense, experts] = Replicas(job_, links_).gather_ms(weights, bytes);
    return dense + experts;
  };
  const Weights& weights = draft.layer_cost.weights;
  const double gather =
      gathers ? time(weights.all, job_.precision.fp8_weights ? 1 : job_.precision.value) : 0;
  const double reduce = reduces ? time(weights.trained, job_.precision.gradient) : 0;
  const OpCost all = draft.all_compute();
  draft[LayerNode::dp] = {.forward = beside(gather, all.forward.ms),
                          .input = beside(gather + reduce, (all.input + all.weight).ms),
                          .backward_calls = gathers && reduces ? 2U : 1U};
}

/// The first node of the backward brings back all that the layers since the last checkpoint had saved.
void LayerPricer::recompute_whole(Draft& draft) const {
  const double layers = job_.recompute.method == Recompute::uniform ? job_.recompute.layers : 1;
  const OpCost whole = draft.all_compute();
  for (auto& [kind, cost] : draft.compute) cost = cost.recomputed(0);
  draft.compute.begin()->second.saved = hidden_bytes(job_) / layers;
  draft.last().scratch = std::max(draft.last().scratch, (layers * whole.saved) + whole.scratch);
  for (LayerCost::Node& node : draft.layer_cost.nodes) node.input += node.forward;
  draft.offloaded = 0;
  if (job_.recompute.method != Recompute::products) return;

  for (const kinds::Node& node : draft.listing.nodes) {
    OpCost& cost = draft.compute[node.kind];
    for (const kinds::Operation& operation : node.operations) {
      const auto [share, values] = kept_result(operation);
      cost.input.ms -= share * kernels_.price(operation).forward.ms;
      cost.saved += share * values * job_.precision.value;
    }
  }
}

LayerCost LayerPricer::finish(Draft draft) const {
  add_host_traffic(draft);
  add_shard_traffic(draft);
  OpCost compute;
  for (const auto& [kind, cost] : draft.compute) {
    compute = compute + cost;
    draft[kind] = {.forward = cost.forward.ms,
                   .input = cost.input.ms,
                   .weight = cost.weight.ms,
                   .saved = cost.saved,
                   .scratch = cost.scratch};
  }
  // Traffic on the compute stream, and that which a combined step puts on the other.
  OpCost held;
  OpCost aside;
  for (const auto kind : LayerCost::traffic_kinds) {
    const LayerCost::Node& node = draft[kind];
    OpCost& sum = LayerCost::holds_compute(kind) ? held : aside;
    if (node.forward + node.input == 0) continue;
    sum = sum + OpCost{{node.forward, node.forward_calls * collective_launches},
                       {node.input, node.backward_calls * collective_launches}};
  }
  const auto stretch = [&](Work own, Work traffic, double taken) {
    const Work all = own + traffic;
    if (own.ms == 0) return pace_;
    return pace_ * (together(all.ms + taken, all.launches * launch_ms_) - traffic.ms) / own.ms;
  };
  const Work backward = compute.input + compute.weight;
  const Work both = compute.forward + backward;
  const Work other_stream = aside.forward + aside.input;
  LayerCost& layer_cost = draft.layer_cost;
  layer_cost.forward_stretch = stretch(compute.forward, held.forward + aside.forward, 0);
  layer_cost.backward_stretch = stretch(backward, held.input + aside.input, 0);
  layer_cost.paired_stretch = stretch(both, held.forward + held.input + Work{0, other_stream.launches},
                                      gpu_.overlap_cost * std::min(other_stream.ms, both.ms));
  return layer_cost;
}

LayerCost LayerPricer::layer(const kinds::Listing& listing, Saving saving) const {
  Draft draft = draft_of(listing);
  if (job_.mesh.tp > 1) add_tensor_traffic(draft);
  for (const Exchange& exchange : listing.exchanges) {
    if (exchange.kind == Exchange::experts) {
      add_expert_traffic(draft, exchange.values);
    } else if (exchange.kind != Exchange::tensor) {
      add_context_traffic(draft, exchange);
    }
  }
  if (saving == Saving::recomputed) recompute_whole(draft);
  if (saving == Saving::offloaded) {
    draft.offloaded += draft.all_compute().saved;
    for (auto& [kind, cost] : draft.compute) {
      cost.saved = 0;
      cost.scratch += draft.offloaded;
    }
  }
  return finish(std::move(draft));
}

LayerCost LayerPricer::embedding(const kinds::Listing& listing) const {
  Draft draft = draft_of(listing);
  const double half = tensor_ms(gathered_values(job_), job_.precision.value);
  draft[LayerNode::tp] = job_.sequence_parallel ? LayerCost::Node{half, half} : LayerCost::Node{2 * half, 0};
  return finish(std::move(draft));
}

/// The cross entropy has three small all-reduces.
LayerCost LayerPricer::loss(const kinds::Listing& listing) const {
  Draft draft = draft_of(listing);
  const double heads = 1 + job_.shape.mtp_layers;
  const double half = tensor_ms(gathered_values(job_), job_.precision.value);
  draft[LayerNode::tp] = {.forward = heads * ((job_.sequence_parallel ? half : 0) + (3 * tensor_ms(0, 0))),
                          .input = heads * gpu_.overlap_cost * 2 * half,
                          .forward_calls = job_.sequence_parallel ? 2U : 1U};
  return finish(std::move(draft));
}

}  // namespace pipevet
