// A mixture of experts: the router, the shared experts, and the routed experts with the sorting of their
// tokens.

#include <algorithm>

#include "schedules/layers/kinds/lister.h"

namespace pipevet::kinds {
namespace {

void list_permutation(Lister& out, double rows) {
  out.pointwise(rows * out.hidden, out.job.fused_permute
                                       ? Touches{.forward = 2.5, .backward = 2.5, .launches = 3}
                                       : Touches{.forward = 3, .backward = 5, .launches = 6});
}

/// Scores, top-k, the balancing loss and the counts for the dispatcher are many small kernels in fp32.
void list_router(Lister& out) {
  const double experts = out.shape.experts.number;
  out.set_adapted(false);
  out.linear({.rows = out.own_tokens, .in = out.hidden, .out = experts, .wide = true}, Role::router);
  out.pointwise(out.own_tokens * experts,
                {.forward = 20, .backward = 20, .launches = out.job.fused_router ? 12.0 : 30.0})
      .keeping(out.own_tokens * experts * 12);
}

void list_shared_experts(Lister& out) {
  if (out.shape.experts.shared_ffn == 0) return;
  const Id first = out.next();
  out.set_role(Role::shared);
  list_mlp(out, out.tokens, out.shape.experts.shared_ffn / out.tp);
  out.pointwise(out.own_tokens * out.hidden, {.forward = 3, .backward = 3});
  out.set_role(Role::other);
  out.recompute(Recompute::shared_experts, first);
  out.tensor_exchange();
}

/// Tokens are sorted by expert on the way in, and back on the way out. The all-to-all dispatcher also undoes
/// the permutation that came before it. Unfused, the last of these saves the tokens that it adds up.
void list_routed_experts(Lister& out, double routed) {
  const Job& job = out.job;
  const double rows = routed * job.mesh.etp * job.routing.load.value_or(1);
  const double values = rows * out.hidden;
  const double local = 1.0 * out.shape.experts.number / job.mesh.ep;
  out.add(Pointwise{.touches = {.launches = job.grouped_gemm ? 0 : 10 * (local - 1)}})
      .keeping(values * out.operand, Offload::expert_fc1)
      .needing(2 * values * out.value);
  list_mlp(out, rows, 1.0 * out.shape.experts.ffn / job.mesh.etp, local, Role::expert);
  if (job.dispatcher == Dispatcher::allgather) {
    // Every rank's tokens pass through, whichever experts they are for.
    const double gathered = out.own_tokens * job.mesh.ep * job.mesh.etp * out.hidden;
    out.pointwise(gathered, {.forward = 1, .backward = 1}).needing((gathered + values) * out.value);
  }
  const bool exchanges = job.dispatcher == Dispatcher::alltoall;
  if (!exchanges || local > 1) {
    list_permutation(out, rows);
    list_permutation(out, rows);
  }
  if (exchanges) list_permutation(out, routed);
  if (!job.fused_permute) out.keep((exchanges ? routed : rows) * out.hidden * out.value);
  if (job.routing.rank_capacity > 0 && !job.routing.stashes) {
    const double unused = std::max((routed * job.mesh.etp * job.routing.rank_capacity) - rows, 0.0);
    const double width = 1.0 * out.shape.experts.ffn / job.mesh.etp;
    out.keep(unused *
             (((out.hidden + width) * out.operand) + ((out.shape.gated ? 2 : 1) * width * out.value)));
  }
}

}  // namespace

void list_experts(Lister& out) {
  const double routed = out.own_tokens * out.job.routed_copies();
  out.set_module(CudaGraphs::moe_router);
  out.input_norm(true, Offload::mlp_norm);
  const Id first = out.next();
  list_router(out);
  out.set_adapted(out.job.tuning.adapts_mlp);
  list_shared_experts(out);
  out.set_module(CudaGraphs::moe_preprocess);
  if (out.job.dispatcher == Dispatcher::alltoall) list_permutation(out, routed);
  out.recompute(Recompute::moe, first);

  out.begin(LayerNode::mlp);
  out.set_module(CudaGraphs::moe);
  list_routed_experts(out, routed);
  out.recompute(Recompute::moe, 0);
  out.residual();
  out.exchange(Exchange::experts, out.own_tokens * out.hidden * out.job.routing.load.value_or(1));
}

}  // namespace pipevet::kinds
