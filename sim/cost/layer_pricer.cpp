#include "sim/cost/layer_pricer.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

namespace pipevet {
namespace {

using kinds::Exchange;
using kinds::Role;

// The host's time for these, in launches of a plain kernel.
constexpr double collective_launches = 4;
constexpr double pass_launches = 12;
constexpr double replay_launches = 6;
/// To read the experts' token counts, the host waits for the GPU, which then waits for this many launches.
constexpr double restart_launches = 10;
/// The standard deviation of an expert's tokens in a microbatch, as a fraction of the mean.
constexpr double routing_spread = 0.16;
/// A dispatcher holds its multiprocessors while it waits too, so beside compute it takes this many times as
/// much as other traffic.
constexpr double dispatcher_overlap = 1.5;

/// The host runs ahead of the GPU, but never far, so the slower of the two does not wholly hide the other.
double together(double gpu, double host) { return std::sqrt(std::hypot(gpu * gpu, host * host)); }

/// The largest of n normal samples lies about this many deviations above their mean.
double largest_of(double n) { return std::sqrt(2 * std::log(n)); }

/// How much longer a layer's experts take for want of even routing. The fullest rank is another one in each
/// layer and microbatch, so all wait for it each time, while their memory evens out.
double routing_delay(const Job& job) {
  if (job.routing.load) return 1;
  const double local = 1.0 * job.shape.experts.number / job.mesh.ep;
  return 1 + (routing_spread * largest_of(job.mesh.ep) / std::sqrt(local));
}

/// How much of an operation's result Recompute::products keeps, and the values in that result.
std::pair<double, double> kept_result(const kinds::Operation& operation) {
  if (const auto* scores = std::get_if<kinds::Scores>(&operation.kernel))
    return {1, scores->queries * scores->v_dim};
  const auto* product = std::get_if<kinds::Product>(&operation.kernel);
  if (product == nullptr || operation.role == Role::expert) return {0, 0};
  return {0.5, product->rows * product->out};
}

}  // namespace

struct LayerPricer::Draft {
  const kinds::Listing& listing;
  std::map<LayerNode::Kind, OpCost> compute{};
  std::map<Role, OpCost> by_role{};
  double offloaded = 0;  ///< Bytes that go to the host in the forward, and come back in the backward.
  LayerCost layer_cost{};

  LayerCost::Node& operator[](LayerNode::Kind kind) { return layer_cost.nodes.at(kind); }
  bool has_experts() const { return compute.contains(LayerNode::mlp); }
  OpCost all_compute() const {
    OpCost all;
    for (const auto& [kind, cost] : compute) all = all + cost;
    return all;
  }
  /// The node with which the backward starts.
  OpCost& last() { return compute.rbegin()->second; }
};

LayerPricer::LayerPricer(const Job& job, const Gpu& gpu, const KernelTimes& kernels, const Links& links)
    : job_(job),
      gpu_(gpu),
      kernels_(kernels),
      links_(links),
      traffic_(job, gpu, links),
      launch_ms_(job.graphs.whole_step ? 0 : gpu.launch_us / 1e3),
      pace_(1 + (gpu.speed_spread * largest_of(job.gpus))) {}

double LayerPricer::pass_ms() const { return pass_launches * launch_ms_; }

/// An offloaded tensor is back on the GPU while its node's backward runs, and the next layer's is on its way.
/// In a combined step the forward's has yet to leave.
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
  total.scratch += offloaded * (job_.schedule.combined ? 3 : 2);
  draft.offloaded += offloaded;
  draft.compute[node.kind] = total;
}

LayerPricer::Draft LayerPricer::draft_of(const kinds::Listing& listing) const {
  Draft draft{listing};
  for (const kinds::Node& node : listing.nodes) add_node(draft, node);
  for (const kinds::Operation& operation : listing.operations()) draft.layer_cost.weights.add(operation);
  return draft;
}

/// The host launches a run of graphed operations as one, and copies its input to where the graph expects it.
/// That copy and the graph's output stay until the backward.
void LayerPricer::add_graphs(Draft& draft) const {
  bool in_graph = false;
  for (const kinds::Node& node : draft.listing.nodes) {
    for (const kinds::Operation& operation : node.operations) {
      if (std::exchange(in_graph, operation.graphed) || !operation.graphed) continue;
      const Work replay{kernels_.traffic(2 * hidden_bytes(job_)), replay_launches};
      OpCost& cost = draft.compute[node.kind];
      cost = cost + OpCost{.forward = replay, .input = replay, .saved = 2 * hidden_bytes(job_)};
    }
  }
}

void LayerPricer::add_experts(Draft& draft, const Exchange& exchange) const {
  const double delay = routing_delay(job_);
  draft[LayerNode::dispatch] = draft[LayerNode::combine] =
      traffic_.experts(exchange.bytes * delay, draft.by_role[Role::shared]);
  draft[LayerNode::etp] = traffic_.expert_tensor(exchange.bytes * delay);

  OpCost& experts = draft.compute[LayerNode::mlp];
  for (Work* work : {&experts.forward, &experts.input, &experts.weight}) work->ms *= delay;
  const double restart = job_.reads_token_counts() ? restart_launches * launch_ms_ : 0;
  experts = experts + OpCost{{restart}, {job_.recompute.has(Recompute::moe) ? restart : 0}};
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

/// The traffic on the compute stream, or else that which a combined step puts on the other.
OpCost LayerPricer::traffic_of(const Draft& draft, bool holds_compute) const {
  const bool graphed = job_.graphs.has(holds_compute ? CudaGraphs::attn : CudaGraphs::moe);
  const double launches = graphed ? 0 : collective_launches;
  OpCost sum;
  for (const auto kind : LayerCost::traffic_kinds) {
    const LayerCost::Node& node = draft.layer_cost.nodes.at(kind);
    if (LayerCost::holds_compute(kind) != holds_compute || node.forward + node.input == 0) continue;
    sum = sum +
          OpCost{{node.forward, node.forward_calls * launches}, {node.input, node.backward_calls * launches}};
  }
  return sum;
}

/// A host that reads the counts of tokens starts to launch the experts only once the GPU has done all before
/// them, so in a forward the rest of the layer hides none of those launches.
void LayerPricer::add_stretches(Draft& draft) const {
  const OpCost compute = draft.all_compute();
  const OpCost held = traffic_of(draft, true);
  const OpCost aside = traffic_of(draft, false);
  const auto host_delay = [&](Work work) { return together(work.ms, work.launches * launch_ms_) - work.ms; };
  const auto stretch = [&](Work own, double delay) {
    return pace_ * (own.ms == 0 ? 1 : 1 + (delay / own.ms));
  };

  double forward_delay = host_delay(compute.forward + held.forward + aside.forward);
  if (draft.has_experts() && job_.reads_token_counts()) {
    forward_delay =
        std::max(forward_delay, host_delay(draft.compute[LayerNode::mlp].forward + aside.forward));
  }
  const Work backward = compute.input + compute.weight;
  const double backward_delay = host_delay(backward + held.input + aside.input);

  const Work both = compute.forward + backward;
  const Work other_stream = aside.forward + aside.input;
  const double taken = dispatcher_overlap * gpu_.overlap_cost * std::min(other_stream.ms, both.ms);
  const double paired_delay =
      host_delay(both + held.forward + held.input + Work{taken, other_stream.launches});

  LayerCost& layer_cost = draft.layer_cost;
  layer_cost.forward_stretch = stretch(compute.forward, forward_delay);
  layer_cost.backward_stretch = stretch(backward, backward_delay);
  layer_cost.paired_stretch = stretch(both, taken + paired_delay);
  layer_cost.host_ms = job_.schedule.combined ? paired_delay : forward_delay + backward_delay;
}

LayerCost LayerPricer::finish(Draft draft) const {
  add_host_traffic(draft);
  draft[LayerNode::dp] = traffic_.shards(
      draft.layer_cost.weights, draft.all_compute() + traffic_of(draft, true) + traffic_of(draft, false));
  for (const auto& [kind, cost] : draft.compute) {
    draft[kind] = {.forward = cost.forward.ms,
                   .input = cost.input.ms,
                   .weight = cost.weight.ms,
                   .saved = cost.saved,
                   .scratch = cost.scratch};
  }
  add_stretches(draft);
  return draft.layer_cost;
}

LayerCost LayerPricer::layer(const kinds::Listing& listing, Saving saving) const {
  Draft draft = draft_of(listing);
  add_graphs(draft);
  if (job_.mesh.tp > 1)
    draft[LayerNode::tp] = traffic_.tensor(listing, draft.by_role[Role::projection].forward.ms);
  if (job_.mesh.cp > 1) draft[LayerNode::cp] = traffic_.context(listing, draft.by_role[Role::core]);
  for (const Exchange& exchange : listing.exchanges) {
    if (exchange.kind == Exchange::experts) add_experts(draft, exchange);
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
  draft[LayerNode::tp] = traffic_.tensor_of_embedding();
  return finish(std::move(draft));
}

LayerCost LayerPricer::loss(const kinds::Listing& listing) const {
  Draft draft = draft_of(listing);
  draft[LayerNode::tp] = traffic_.tensor_of_loss();
  return finish(std::move(draft));
}

}  // namespace pipevet
