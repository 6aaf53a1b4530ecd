#include "sim/cost/layer_traffic.h"

#include <algorithm>
#include <cmath>

namespace pipevet {
namespace {

// What one multiprocessor moves over NVLink, in GB/s. HybridEP's copy engine is the faster.
constexpr double deepep_sm_gb_s = 12;
constexpr double hybridep_sm_gb_s = 30;

/// How many of `places` a token goes to, if it draws one so many times.
double distinct(double places, double draws) {
  return places * (1 - std::pow(1 - (1 / std::max(places, 1.0)), draws));
}

}  // namespace

/// What traffic adds to the compute that it runs beside: what is left of it, or what it takes away.
double LayerTraffic::beside(double traffic, double compute) const {
  return std::max(traffic - compute, gpu_.overlap_cost * std::min(traffic, compute));
}

/// Each pair of products has a gather before it and a scatter after, or one all-reduce. The backward of the
/// first product always runs beside its traffic, and with --tp-comm-overlap so does all the rest.
LayerTraffic::Node LayerTraffic::tensor(const kinds::Listing& listing, double products_ms) const {
  const bool sequence = job_.sequence_parallel;
  const double narrowed = sequence ? job_.precision.operand() / job_.precision.value : 1;
  double scatter = 0;
  double gather = 0;
  for (const kinds::Exchange& exchange : listing.exchanges) {
    if (exchange.kind != kinds::Exchange::tensor) continue;
    scatter += tensor_ms(exchange.bytes);
    gather += tensor_ms(exchange.bytes * narrowed);
  }
  const auto exposed = [&](double ms) { return job_.overlap.tp ? beside(ms, products_ms) : ms; };
  const auto nodes = std::ranges::count_if(listing.nodes, [](const kinds::Node& node) {
    return node.kind == LayerNode::attn || node.kind == LayerNode::dense;
  });
  const auto calls = static_cast<Id>(nodes * (sequence ? 2 : 1));
  return {.forward = exposed(gather + scatter),
          .input = (sequence ? exposed(gather) : 0) + beside(gather + scatter, products_ms),
          .forward_calls = calls,
          .backward_calls = calls,
          .bytes = gathered_bytes()};
}

LayerTraffic::Node LayerTraffic::tensor_of_embedding() const {
  const double half = tensor_ms(gathered_bytes());
  return {.forward = job_.sequence_parallel ? half : 2 * half,
          .input = job_.sequence_parallel ? half : 0,
          .bytes = gathered_bytes()};
}

/// The cross entropy has three small all-reduces.
LayerTraffic::Node LayerTraffic::tensor_of_loss() const {
  const double heads = 1 + job_.shape.mtp_layers;
  const double half = tensor_ms(gathered_bytes());
  return {.forward = heads * ((job_.sequence_parallel ? half : 0) + (3 * tensor_ms(0))),
          .input = heads * gpu_.overlap_cost * 2 * half,
          .forward_calls = job_.sequence_parallel ? 2U : 1U};
}

LayerTraffic::Node LayerTraffic::context(const kinds::Listing& listing, const OpCost& core) const {
  const Group group{job_.mesh.cp, job_.mesh.tp};
  const auto ring = [&](double bytes) {
    return (group.size - 1) * links_.send(links_.nodes(group) > 1, bytes);
  };
  Node node{.backward_calls = 2};
  for (const auto& [kind, bytes] : listing.exchanges) {
    if (kind == kinds::Exchange::context_all_to_all) {
      node.input = node.forward += links_.all_to_all(group, bytes);
    } else if (kind == kinds::Exchange::context_gather) {
      node.forward = links_.gather(group, bytes * group.size);
      node.input = 2 * node.forward;
    } else if (kind == kinds::Exchange::context_ring) {
      // The gradients of the keys and values go round with them.
      node.forward = beside(ring(bytes), core.forward.ms);
      node.input = beside(ring(2 * bytes),
                          (job_.recompute.has(Recompute::core_attn) ? core.recomputed(0) : core).input.ms);
    } else {
      continue;
    }
    node.bytes += bytes;
  }
  return node;
}

/// DeepEP and HybridEP send a token once to each node that has one of its experts, and there once to each
/// GPU. They run on a few multiprocessors, which limits their rate over NVLink.
double LayerTraffic::exchange_ms(double bytes) const {
  const Group group{job_.mesh.ep, job_.mesh.etp};
  if (job_.dispatcher == Dispatcher::alltoall) return links_.all_to_all(group, bytes * job_.routed_copies());
  if (job_.dispatcher == Dispatcher::allgather) return links_.gather(group, bytes * group.size);

  const Experts& experts = job_.shape.experts;
  const auto reached = [&](double places) {
    const double open = places >= experts.groups ? places * experts.group_topk / experts.groups
                                                 : distinct(places, experts.group_topk);
    return std::min(distinct(open, experts.topk), places) * (places - 1) / places;
  };
  const double sm_gb_s = job_.dispatcher == Dispatcher::hybridep ? hybridep_sm_gb_s : deepep_sm_gb_s;
  return links_.routed(group, bytes * reached(links_.nodes(group)), bytes * reached(group.size),
                       job_.dispatcher_sms * sm_gb_s);
}

LayerTraffic::Node LayerTraffic::experts(double bytes, const OpCost& shared) const {
  const OpCost cover = job_.overlap.shared_experts ? shared : OpCost();
  const double forward = beside(exchange_ms(bytes), cover.forward.ms / 2);
  const double backward = beside(exchange_ms(bytes), (cover.input + cover.weight).ms / 2);
  return {.forward = forward,
          .input = backward + (job_.recompute.has(Recompute::moe) ? forward : 0),
          .bytes = bytes * (job_.dispatcher == Dispatcher::alltoall ? job_.routed_copies() : 1)};
}

LayerTraffic::Node LayerTraffic::expert_tensor(double bytes) const {
  const double gathered = bytes * job_.routed_copies() * job_.mesh.etp;
  const double both = 2 * links_.gather({job_.mesh.etp, 1}, gathered);
  return {.forward = both,
          .input = both * (job_.recompute.has(Recompute::moe) ? 2 : 1),
          .forward_calls = 2,
          .backward_calls = 2,
          .bytes = gathered};
}

/// FSDP gathers the next layer's weights, and reduces the last one's gradients, while a layer computes.
LayerTraffic::Node LayerTraffic::shards(const Weights& weights, const OpCost& layer) const {
  const bool gathers = job_.gathers_layers();
  const bool reduces = job_.reduces_layers();
  if ((!gathers && !reduces) || job_.mesh.cp * job_.mesh.dp == 1) return {};
  const auto time = [&](const WeightCount& some, double bytes) {
    const auto [dense, experts] = Replicas(job_, links_).gather_ms(some, bytes);
    return dense + experts;
  };
  const double of_weight = job_.precision.fp8_weights ? 1 : job_.precision.value;
  const double gather = gathers ? time(weights.all, of_weight) : 0;
  const double reduce = reduces ? time(weights.trained, job_.precision.gradient) : 0;
  return {.forward = beside(gather, layer.forward.ms),
          .input = beside(gather + reduce, (layer.input + layer.weight).ms),
          .backward_calls = gathers && reduces ? 2U : 1U,
          .bytes = gathers ? weights.all.total() * of_weight : 0};
}

}  // namespace pipevet
