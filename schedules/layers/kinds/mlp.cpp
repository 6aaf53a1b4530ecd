// A dense MLP, plain or gated.

#include "schedules/layers/kinds/lister.h"

namespace pipevet::kinds {
namespace {

/// Unfused, a gate saves its own result, and an expert's activation saves its result for the product with
/// the router's weights. Under MXFP8 the kernels of fused experts' products do the activation too.
void list_activation(Lister& out, double rows, double width, bool routed) {
  const Job& job = out.job;
  const double first = (out.shape.gated ? 2 : 1) * width;
  const bool fused = (out.shape.gated && job.fused_swiglu) || (routed && job.fused_experts);
  const double steps = fused ? 0 : (out.shape.gated ? 1.0 : 0.0) + (routed ? 1.0 : 0.0);
  Touches touches{.forward = first + (width * (1 + (2 * steps))),
                  .backward = (2 * first) + (width * (1 + (4 * steps))),
                  .launches = 2 + (2 * steps)};
  if (routed && job.fused_experts && job.precision.is_mxfp8()) touches = {.backward = first, .launches = 0};
  out.pointwise(rows, touches).keeping(rows * width * (out.operand + (steps * out.value)));
}

}  // namespace

void list_mlp(Lister& out, double rows, double width, double matrices, std::optional<Role> role) {
  const bool routed = role == Role::expert;
  const bool fused = routed && out.job.fused_experts && out.job.precision.is_mxfp8();
  const double first = (out.shape.gated ? 2 : 1) * width;
  const double biases = out.shape.bias ? matrices : 0;
  out.linear({rows, out.hidden, first, matrices, false, fused}, role)
      .holding(biases * first)
      .keeping(rows * first * out.value, routed ? std::optional(Offload::moe_act) : std::nullopt);
  const Id activation = out.next();
  list_activation(out, rows, width, routed);
  if (routed) out.recompute(Recompute::moe_act, activation);
  out.linear({rows, width, out.hidden, matrices, false, fused}, role)
      .holding(biases * out.hidden)
      .needing(rows * first * out.value);
}

void list_dense_mlp(Lister& out) {
  out.begin(LayerNode::dense);
  out.set_adapted(out.job.tuning.adapts_mlp);
  out.set_module(CudaGraphs::mlp);
  out.input_norm(false);
  list_mlp(out, out.tokens, out.shape.ffn / out.tp, 1, Role::projection);
  out.recompute(Recompute::mlp, 0, out.own_tokens * out.hidden * out.value);
  out.residual();
  out.tensor_exchange();
}

}  // namespace pipevet::kinds
