// Mamba-2, as its fused kernel runs it.

#include "schedules/layers/kinds/lister.h"

namespace pipevet::kinds {

/// The scan runs in chunks: within one it is a small attention, and between them a state in fp32 is passed
/// on. The kernel saves only its input, and the backward makes the convolution and the states again.
void list_mamba(Lister& out) {
  constexpr double chunk = 128;
  constexpr double conv = 4;
  const Mamba& mamba = out.shape.mamba;
  const double tokens = out.tokens;
  const double heads = mamba.heads / out.tp;
  const double width = heads * mamba.head_dim;
  const double matrices = 2 * mamba.groups / out.tp * mamba.state;  // B and C.
  const double convolved = width + matrices;
  const double projected = convolved + width + heads;  // With the gate and the step size.
  const double states = 2 * tokens / chunk * width * mamba.state;

  out.linear({tokens, out.hidden, projected}, Role::projection).keeping(tokens * projected * out.value);
  out.pointwise(tokens * convolved, {.forward = 2, .backward = 6, .launches = 2})
      .holding(convolved * (conv + 1));
  out.add(Scan{tokens * ((chunk * (matrices + (2 * width))) + (4 * width * mamba.state)),
               (3 * tokens * convolved) + (3 * states)})
      .holding(3 * heads)
      .needing(((2 * states) + (tokens * (convolved + projected))) * out.value);
  out.norm(tokens * width).holding(width);
  out.linear({tokens, width, out.hidden}, Role::projection).keeping(tokens * width * out.operand);

  if (out.job.mesh.cp == 1) return;
  out.exchange(Exchange::context_all_to_all, tokens * projected);
  out.exchange(Exchange::context_all_to_all, tokens * width);
}

}  // namespace pipevet::kinds
