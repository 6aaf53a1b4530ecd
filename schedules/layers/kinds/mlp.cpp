// A dense MLP, plain or gated.

#include "schedules/layers/kinds/lister.h"

namespace pipevet::kinds {

void list_mlp(Lister& out, double rows, double width, double matrices, std::optional<Role> role) {
  const bool routed = role == Role::expert;
  const double first = (out.shape.gated ? 2 : 1) * width;
  const double biases = out.shape.bias ? matrices : 0;
  out.linear({rows, out.hidden, first, matrices}, role)
      .holding(biases * first)
      .keeping(rows * first * out.value, routed ? std::optional(Offload::moe_act) : std::nullopt);
  const Id activation = out.next();
  out.pointwise(rows, {.forward = first + width, .backward = (2 * first) + width, .launches = 2})
      .keeping(rows * width * out.operand);
  if (routed) out.recompute(Recompute::moe_act, activation);
  out.linear({rows, width, out.hidden, matrices}, role)
      .holding(biases * out.hidden)
      .needing(rows * first * out.value);
}

void list_dense_mlp(Lister& out) {
  out.begin(LayerNode::dense);
  out.set_adapted(out.job.tuning.adapts_mlp);
  out.input_norm(false);
  list_mlp(out, out.tokens, out.shape.ffn / out.tp, 1, Role::projection);
  out.recompute(Recompute::mlp, 0, out.own_tokens * out.hidden * out.value);
  out.residual();
  out.tensor_exchange();
}

}  // namespace pipevet::kinds
