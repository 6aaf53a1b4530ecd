#include "sim/cost/job_costs.h"

namespace pipevet {

JobCosts::JobCosts(const Job& job, const Gpu& gpu)
    : model_cost_(job, gpu), stages_(job.shape.stages(job.layout)) {
  if (job.batch.lengths.empty()) {
    fullest_.emplace_back();
    return;
  }
  const auto [slowest, fullest] = deal_microbatches(job);
  Job even = job;
  even.batch.lengths.clear();
  for (const Tokens& tokens : slowest) slowest_.emplace_back(with_microbatch(even, tokens), gpu);
  for (const std::vector<Tokens>& replica : fullest) {
    Microbatches& own = fullest_.emplace_back();
    for (const Tokens& tokens : replica) own.emplace_back(with_microbatch(even, tokens), gpu);
  }
}

/// For a node outside the layers, `owner` says whether it is of the loss or of the embedding.
const LayerCost& JobCosts::layer_cost_of(const Microbatches& microbatches, const Program& program,
                                         const LayerNode& node, LayerNode::Kind owner) const {
  const Pass& pass = program.passes[node.pass];
  const ModelCost& model = microbatches.empty() ? model_cost_ : microbatches[pass.mb].cost;
  if (node.layer == LayerNode::no_layer) return owner == LayerNode::loss ? model.loss() : model.embedding();
  const Stage& stage = stages_[pass.stage];
  return model.layer(stage, node.layer - stage.layers.front().index);
}

const LayerCost::Node& JobCosts::fullest_node(const Program& program, const LayerNode& node,
                                              Id replica) const {
  return layer_cost_of(fullest_[replica], program, node, node.kind).nodes.at(node.kind);
}

double JobCosts::bytes_of(const Program& program, Id collective) const {
  const LayerNode node = program.node_of(collective);
  if (node.pass == none) return 0;
  return layer_cost_of(slowest_, program, node, program.collective_of(collective).owner.node)
      .nodes.at(node.kind)
      .bytes;
}

double JobCosts::step(const Program& program, Id step) const {
  const auto [op, stream, hook, guarded, arg] = program.steps[step];
  if (op == Op::reduce_grad || op == Op::unshard) {
    return model_cost_.sync(stages_, arg, op == Op::reduce_grad).taken;
  }
  // A pass's overhead holds the compute stream. With two streams, its own step may be on the other.
  const bool two_streams = model_cost_.job().schedule.combined;
  if (is_pass(op)) return two_streams ? 0 : model_cost_.pass_ms();

  const LayerNode node = program.node_of(step);
  if (node.kind == LayerNode::optimizer) {
    return model_cost_.optimizer_ms(
        model_cost_.weights_of_rank(stages_, program.rank_of(step) / program.width));
  }
  if (node.pass == none) return 0;
  const bool enters = two_streams && (node.kind == LayerNode::entry || node.kind == LayerNode::embedding);
  const bool paired = two_streams && program.extents[node.pass].partner != none;
  return layer_cost_of(slowest_, program, node, node.kind).ms(node, paired) +
         (enters ? model_cost_.pass_ms() : 0);
}

double JobCosts::transfer(const Program& program, const Transfer& transfer) const {
  if (program.node_of(transfer.from).kind == LayerNode::shapes) return model_cost_.links().send(false, 0);
  return model_cost_.message_ms(program.messages[transfer.receive].peer / program.width,
                                program.messages[transfer.send].peer / program.width);
}

double JobCosts::collective(const Program& program, const Meeting& meeting) const {
  const LayerNode node = program.node_of(meeting.steps.front());
  // Nearly all are of a layer, and need no look at their row, which is seldom in the cache.
  if (node.layer != LayerNode::no_layer)
    return layer_cost_of(slowest_, program, node, node.kind).ms(node, false);
  const Collective& call = program.collective_of(meeting.steps.front());
  if (node.pass != none) return layer_cost_of(slowest_, program, node, call.owner.node).ms(node, false);
  if (call.owner.stage != none) {
    const ModelCost::Sync sync =
        model_cost_.sync(stages_, call.owner.stage, call.kind != CollectiveKind::all_gather);
    return call.owner.experts ? sync.all : sync.dense;
  }
  const Job& job = model_cost_.job();
  if (node.kind == LayerNode::embd) {
    return 2 * model_cost_.links().gather({2, job.mesh.width() * (job.pp - 1)},
                                          model_cost_.table().trained.dense * job.precision.gradient);
  }
  return model_cost_.links().send(false, 0);  // A few numbers.
}

}  // namespace pipevet
