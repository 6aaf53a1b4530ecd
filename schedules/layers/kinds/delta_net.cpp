// Gated delta net, as the kernels of Flash Linear Attention run it.

#include "schedules/layers/kinds/lister.h"

namespace pipevet::kinds {

/// Each head keeps a matrix from keys to values as its state. The rule runs in chunks: within one it is a
/// triangular solve and a small attention, and between them the state is read and updated. The backward makes
/// the states again, so they are not saved.
void list_delta_net(Lister& out) {
  constexpr double chunk = 64;
  const DeltaNet& net = out.shape.delta_net;
  const double tokens = out.tokens;
  const double heads = net.value_heads / out.tp;
  const double key_dim = net.key_dim;
  const double value_dim = net.value_dim;
  const double width = heads * value_dim;
  const double convolved = (2 * net.key_heads / out.tp * key_dim) + width;
  const double projected = convolved + width + (2 * heads);  // With the gate, the decay and the step size.
  const double states = tokens / chunk * heads * key_dim * value_dim;
  // Queries and keys are repeated for each head of values, and then normalised.
  const double repeated = tokens * heads * 2 * key_dim;

  out.linear({tokens, out.hidden, projected}, Role::projection).keeping(tokens * projected * out.value);
  out.pointwise(tokens * convolved, {.forward = 4, .backward = 6, .launches = 4})
      .holding(convolved * net.conv)
      .keeping(tokens * width * out.value);
  out.pointwise(repeated, {.forward = 4, .backward = 6, .launches = 8})
      .holding(2 * heads)
      .keeping(repeated * out.value);
  out.add(Scan{tokens * heads * ((2 * chunk * ((3 * key_dim) + (2 * value_dim))) + (6 * key_dim * value_dim)),
               (3 * repeated) + (7 * tokens * width) + (2 * states)})
      .keeping(tokens * heads * chunk * out.value)
      .needing(((2 * states) + repeated + (3 * tokens * width)) * out.value);
  out.norm(tokens * width).holding(value_dim);
  out.pointwise(tokens * width, {.forward = 3, .backward = 5});
  out.linear({tokens, width, out.hidden}, Role::projection).keeping(tokens * width * out.operand);

  if (out.job.mesh.cp == 1) return;
  out.exchange(Exchange::context_all_to_all, tokens * projected);
  out.exchange(Exchange::context_all_to_all, tokens * width);
}

}  // namespace pipevet::kinds
