#include "schedules/layers/gradient_sync.h"

#include <algorithm>

namespace pipevet {

SharedGroups::SharedGroups(Program& to, const Program& from, const Model& model) {
  for (const Id rank : ids(count(from.ranks))) {
    for (const Id step : from.ranks[rank].steps) {
      for (const Id pass : from.passes_of(step)) {
        const Stage& stage = model.stages[from.passes[pass].stage];
        if (stage.looks_up() || (stage.loss && model.tied_embedding)) embedding_ranks.insert(rank);
        if (stage.loss) last_rank = rank;
      }
    }
  }
  const auto add = [&](const std::string& name, std::vector<Id> members) {
    const auto found = std::ranges::find(to.comms, name, &Communicator::name);
    if (found != to.comms.end() && found->members == members) {
      return static_cast<Id>(found - to.comms.begin());
    }
    to.comms.push_back({found == to.comms.end() ? name : name + "'", std::move(members)});
    return count(to.comms) - 1;
  };
  if (embedding_ranks.size() > 1) embedding = add("embd", {embedding_ranks.begin(), embedding_ranks.end()});
  if ((model.per_token_loss || model.optimizer_step) && from.ranks.size() > 1) pipeline = add("pp", {});
}

void GradientSync::launch(Id source, Id stage, CollectiveKind kind, Id in, Pending& pending) {
  const bool has_experts = std::ranges::any_of(model_.stages[stage].layers, &Layer::has_experts);
  for (const bool experts : {false, true}) {
    const Id comm = experts ? groups_.edp : groups_.dp;
    if (comm == none || (experts && !has_experts)) continue;
    pending.results.push_back(out_.scratch());
    pending.launches.push_back(out_.collective(comm, {.kind = kind,
                                                      .in = in,
                                                      .out = pending.results.back(),
                                                      .owner = {.stage = stage, .experts = experts}}));
  }
  out_.tag(source, {LayerNode::dp});
}

/// A kernel that takes no time stands for whatever uses the results.
void GradientSync::await(Id source, const char* user, Pending& pending) {
  if (pending.launches.empty()) return;
  for (const Id launched : pending.launches) out_.step(Op::wait, launched);
  out_.tag(source, {LayerNode::dp});
  out_.kernel(user, pending.results, {});
  out_.tag(source, {LayerNode::entry});
  pending = {};
}

void GradientSync::reduce(Id source, Id stage) {
  const auto kind =
      model_.distributed_optimizer ? CollectiveKind::reduce_scatter : CollectiveKind::all_reduce;
  launch(source, stage, kind, gradients_.try_emplace(stage, none).first->second, reductions_);
}

void GradientSync::gather(Id source, Id stage) {
  if (model_.distributed_optimizer) launch(source, stage, CollectiveKind::all_gather, none, gathers_[stage]);
}

void GradientSync::use(Id source, Id stage, Id stream) {
  stages_.insert(stage);
  streams_.insert(stream);
  out_.use_stream(stream);
  if (const auto found = gathers_.find(stage); found != gathers_.end()) {
    await(source, "the use of the parameters", found->second);
  }
}

void GradientSync::blocking(LayerNode::Kind axis, Id comm, const Collective& call) {
  if (comm == none) return;
  out_.step(Op::wait, out_.collective(comm, call));
  out_.tag(none, {axis});
}

void GradientSync::finalize(Id rank, const SharedGroups& shared, bool reduce_all) {
  using enum CollectiveKind;
  out_.use_stream(0);
  if (reduce_all && (groups_.dp != none || groups_.edp != none)) {
    // What a program leaves unsaid comes after all its passes, on whichever streams they ran.
    for (const Id stream : streams_) {
      if (stream == 0) continue;
      out_.use_stream(stream);
      const Id event = out_.step(Op::record);
      out_.use_stream(0);
      out_.step(Op::wait, event);
    }
    for (const Id stage : stages_) {
      out_.step(Op::reduce_grad, stage);
      out_.tag(none);
      reduce(none, stage);
    }
  }
  await(none, "the use of the gradients", reductions_);
  if (model_.sequence_parallel) {
    blocking(LayerNode::tp, groups_.tp, {.kind = all_reduce, .origin = "norm gradients"});
  }
  if (shared.embedding_ranks.contains(rank)) {
    blocking(LayerNode::embd, shared.embedding, {.kind = all_reduce, .origin = "embedding gradients"});
  }
  if (model_.per_token_loss) {
    blocking(LayerNode::other, shared.pipeline,
             {.kind = broadcast, .root = shared.last_rank, .origin = "token count"});
    blocking(LayerNode::other, groups_.dp, {.kind = all_reduce, .origin = "token count"});
  }
  if (model_.optimizer_step) step_optimizer(shared);
}

/// Clipping needs the norm of all gradients, so no rank updates its weights before the last has them.
void GradientSync::step_optimizer(const SharedGroups& shared) {
  blocking(LayerNode::other, shared.pipeline,
           {.kind = CollectiveKind::all_reduce, .origin = "gradient norm"});
  out_.kernel("optimizer", {}, {});
  out_.tag(none, {LayerNode::optimizer});
  if (!model_.distributed_optimizer || model_.gathers_early) return;
  for (const Id stage : stages_) {
    out_.step(Op::unshard, stage);
    out_.tag(none);
    gather(none, stage);
    use(none, stage, 0);
  }
}

}  // namespace pipevet
