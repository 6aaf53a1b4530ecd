#include "sim/plan/bounds.h"

#include <algorithm>

namespace pipevet::plan {

void StageCost::add(const LayerCost& layer_cost, bool delays) {
  using enum LayerNode::Kind;
  const double before = saved;
  for (const auto kind : {loss, mtp, dense, mlp, attn, embedding}) {
    const LayerCost::Node& node = layer_cost.nodes.at(kind);
    const double late = delays && kind >= attn && kind <= dense ? node.weight : 0;
    forward += node.forward * layer_cost.forward_stretch;
    backward += (node.input + node.weight - late) * layer_cost.backward_stretch;
    delayed += late * layer_cost.backward_stretch;
    paired_forward += node.forward * layer_cost.paired_stretch;
    paired_backward += (node.input + node.weight) * layer_cost.paired_stretch;
    scratch = std::max(scratch, node.scratch - saved);
    saved += node.saved;
  }
  largest = std::max(largest, saved - before);
  for (const auto kind : LayerCost::traffic_kinds) {
    const LayerCost::Node& node = layer_cost.nodes.at(kind);
    const bool holds_compute = LayerCost::holds_compute(kind);
    forward += node.forward;
    backward += node.input;
    paired_forward += holds_compute ? node.forward : 0;
    paired_backward += holds_compute ? node.input : 0;
    exchanges += holds_compute ? 0 : node.forward + node.input;
  }
}

StageCost stage_cost_of(const ModelCost& model_cost, const Stage& stage) {
  const bool delays = model_cost.job().schedule.delay_wgrad;
  StageCost cost;
  if (stage.loss) cost.add(model_cost.loss(), delays);
  for (std::size_t place = stage.layers.size(); place-- > 0;)
    cost.add(model_cost.layer(stage, place), delays);
  if (stage.embedding) cost.add(model_cost.embedding(), delays);
  return cost;
}

Bounds::Bounds(const ModelCost& model_cost, std::span<const Stage> stages)
    : model_cost_(model_cost),
      job_(model_cost.job()),
      stages_(stages),
      pp_(job_.pp),
      vp_(count(stages) / pp_),
      passes_(std::uint64_t{vp_} * job_.microbatches()) {
  stage_costs_.reserve(stages.size());
  for (const Id stage : ids(count(stages))) {
    // Most stages are like the one before them.
    const bool repeats = stage > 0 && model_cost.cost_the_same(stages[stage], stages[stage - 1]);
    stage_costs_.push_back(repeats ? stage_costs_.back() : stage_cost_of(model_cost, stages[stage]));
  }
}

// Megatron's order, with microbatches in groups of pp.

Id Bounds::warmup(Id rank) const {
  const Id ahead = vp_ == 1 ? pp_ - rank - 1 : (2 * (pp_ - rank - 1)) + ((vp_ - 1) * pp_);
  return static_cast<Id>(std::min<std::uint64_t>(ahead + (job_.schedule.combined ? 1 : 0), passes_));
}

Id Bounds::stage_of_forward(Id rank, std::uint64_t k) const {
  return (static_cast<Id>(k / pp_ % vp_) * pp_) + rank;
}
Id Bounds::stage_of_backward(Id rank, std::uint64_t k) const {
  return ((vp_ - 1) * pp_) - stage_of_forward(0, k) + rank;
}

double Bounds::peak_gib() const {
  double peak = 0;
  for (const Id rank : ids(pp_)) {
    const Id ahead = warmup(rank);
    double held = model_cost_.resident(stages_, rank).total();
    peak = std::max(peak, held + model_cost_.optimizer_scratch(model_cost_.weights_of_rank(stages_, rank)));
    for (const Id k : ids(ahead)) held += stage_costs_[stage_of_forward(rank, k)].saved;
    // After one round of all chunks, the steady state repeats itself.
    for (const Id k : ids(static_cast<Id>(std::min<std::uint64_t>(passes_, stages_.size())))) {
      const StageCost& behind = stage_costs_[stage_of_backward(rank, k)];
      const double added = ahead + k < passes_ ? stage_costs_[stage_of_forward(rank, ahead + k)].saved : 0;
      const double at_once = std::min(added, std::max(added - behind.saved, 0.0) + behind.largest);
      peak = std::max(peak, held + (job_.schedule.combined ? at_once : added) + behind.scratch);
      held += added - behind.saved;
    }
  }
  return peak / gib;
}

/// A forward waits for its send before it frees its output. Without interleaving a backward waits too.
double Bounds::busy_ms(Id rank) const {
  double round = 0;
  for (Id stage = rank; stage < stages_.size(); stage += pp_) {
    round += stage_costs_[stage].forward + stage_costs_[stage].backward + (2 * model_cost_.pass_ms());
    if (stage + 1 < stages_.size()) round += model_cost_.message_ms(rank, (rank + 1) % pp_);
  }
  if (vp_ == 1 && rank > 0) round += model_cost_.message_ms(rank, rank - 1);
  return round * job_.microbatches();
}

/// A combined step lasts as long as either stream, and as either half would alone.
double Bounds::paired_ms(Id rank) const {
  const Id ahead = warmup(rank);
  double total = 0;
  for (const Id k : ids(ahead)) {
    total += stage_costs_[stage_of_forward(rank, k)].forward +
             stage_costs_[stage_of_backward(rank, passes_ - 1 - k)].backward;
  }
  const std::uint64_t steady = passes_ - ahead;
  const std::uint64_t period = stages_.size();
  for (std::uint64_t k = 0; k < std::min(steady, period); ++k) {
    const StageCost& f = stage_costs_[stage_of_forward(rank, ahead + k)];
    const StageCost& b = stage_costs_[stage_of_backward(rank, k)];
    const double step = std::max(f.paired_forward + b.paired_backward + (2 * model_cost_.pass_ms()),
                                 (f.exchanges + b.exchanges) / 2);
    const std::uint64_t repeats = (steady - k + period - 1) / period;
    total += step * static_cast<double>(repeats);
  }
  return total;
}

/// What is left of a rank's reductions after its last backward.
double Bounds::reduce_ms(Id rank) const {
  double total = 0;
  for (const Id chunk : ids(job_.overlap.grad_reduce ? 1 : vp_)) {
    total += model_cost_.sync(stages_, (chunk * pp_) + rank, true).dense;
  }
  return std::max(total, model_cost_.sync(stages_, rank, true).all);
}

/// A rank cannot start before the first microbatch reaches it, and the last has then to get back.
double Bounds::step_s() const {
  double before =
      job_.overlap.param_gather && job_.shards_optimizer() ? model_cost_.sync(stages_, 0, false).all : 0;
  double after = reduce_ms(0);
  double longest = 0;
  double optimizer = 0;
  for (const Id rank : ids(pp_)) {
    longest = std::max(longest, before + (job_.schedule.combined ? paired_ms(rank) : busy_ms(rank)) + after);
    optimizer = std::max(optimizer, model_cost_.optimizer_ms(model_cost_.weights_of_rank(stages_, rank)));
    before += stage_costs_[rank].forward + model_cost_.message_ms(rank, (rank + 1) % pp_);
    after += stage_costs_[rank].backward;
  }
  return (longest + optimizer) / 1e3;
}

}  // namespace pipevet::plan
