#include "sim/cost/job_costs.h"

namespace pipevet {

JobCosts::JobCosts(const Job& job, const Gpu& gpu)
    : model_cost_(job, gpu), stages_(job.shape.stages(job.layout)) {}

const LayerCost& JobCosts::layer_cost_of(const Program& program, const LayerNode& node,
                                         LayerNode::Kind end) const {
  if (node.layer == LayerNode::no_layer) {
    return end == LayerNode::loss ? model_cost_.loss() : model_cost_.embedding();
  }
  const Stage& stage = stages_[program.passes[node.pass].stage];
  return model_cost_.layer(stage, node.layer - stage.layers.front().index);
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
  return layer_cost_of(program, node, node.kind).ms(node, paired) + (enters ? model_cost_.pass_ms() : 0);
}

double JobCosts::transfer(const Program& program, const Transfer& transfer) const {
  if (program.node_of(transfer.from).kind == LayerNode::shapes) return model_cost_.links().send(false, 0);
  return model_cost_.message_ms(program.messages[transfer.receive].peer / program.width,
                                program.messages[transfer.send].peer / program.width);
}

/// A stage's launches follow its reduce_grad or unshard: that of the dense weights, then the experts'.
double JobCosts::sync_ms(const Program& program, Id launch) const {
  const bool second = program.steps[launch - 1].op == Op::collective;
  const Step& cause = program.steps[launch - (second ? 2 : 1)];
  const ModelCost::Sync sync = model_cost_.sync(stages_, cause.arg, cause.op == Op::reduce_grad);
  const Mesh& mesh = model_cost_.job().mesh;
  return second || mesh.cp * mesh.dp == 1 ? sync.all : sync.dense;
}

double JobCosts::collective(const Program& program, const Meeting& meeting) const {
  const Id step = meeting.steps.front();
  const LayerNode node = program.node_of(step);
  const Job& job = model_cost_.job();
  if (node.kind == LayerNode::dp && node.pass == none) return sync_ms(program, step);
  if (node.kind == LayerNode::embd) {
    return 2 * model_cost_.links().gather({2, job.mesh.width() * (job.pp - 1)},
                                          model_cost_.table().trained.dense * job.precision.gradient);
  }
  if (node.pass == none) return model_cost_.links().send(false, 0);  // A few numbers.
  if (node.layer != LayerNode::no_layer) return layer_cost_of(program, node, node.kind).ms(node, false);
  // A gather comes before the kernel of its embedding or loss, and anything else after it.
  const bool gathers = program.collective_of(step).kind == CollectiveKind::all_gather;
  Id kernel = step;
  while (program.steps[kernel].op != Op::kernel) gathers ? ++kernel : --kernel;
  return layer_cost_of(program, node, program.node_of(kernel).kind).ms(node, false);
}

}  // namespace pipevet
