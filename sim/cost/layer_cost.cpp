#include "sim/cost/layer_cost.h"

namespace pipevet {

double hidden_bytes(const Job& job) {
  return job.microbatch_tokens() / job.mesh.cp / (job.sequence_parallel ? job.mesh.tp : 1) *
         job.shape.hidden * job.precision.value;
}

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

}  // namespace pipevet
