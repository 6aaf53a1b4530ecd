// Puts a layer together from its kinds, and lists the two ends of the model.

#include "schedules/layers/kinds/kinds.h"

#include <algorithm>

#include "schedules/layers/kinds/lister.h"

namespace pipevet::kinds {
namespace {

void list_mixer(Lister& out, Mixer mixer) {
  if (mixer == Mixer::absent) return;
  out.set_adapted(out.job.tuning.adapts_mixer);
  out.set_module(mixer == Mixer::mamba ? CudaGraphs::mamba : CudaGraphs::attn);
  out.input_norm(mixer == Mixer::latent_attention || mixer == Mixer::sparse_attention, Offload::attn_norm);
  switch (mixer) {
    case Mixer::absent: break;
    case Mixer::attention: list_attention(out, false); break;
    case Mixer::local_attention: list_attention(out, true); break;
    case Mixer::latent_attention: list_latent_attention(out, false); break;
    case Mixer::sparse_attention: list_latent_attention(out, true); break;
    case Mixer::delta_net: list_delta_net(out); break;
    case Mixer::mamba: list_mamba(out); break;
  }
  out.residual();
  out.tensor_exchange();
}

/// Looks tokens up in the embedding, of which `weights` are counted here.
void list_lookup(Lister& out, double weights) {
  const double table = out.job.padded_vocab() / out.tp * out.hidden;
  out.set_role(Role::table);
  out.pointwise(out.tokens * out.hidden, {.forward = 4, .backward = 3, .launches = 6}).holding(weights);
  Operation& gradient = out.add(TableGradient{table});
  gradient.needing(gradient.frozen ? 0 : table * out.value);
  out.set_role(Role::other);
}

void list_mtp(Lister& out) {
  out.begin(LayerNode::mtp);
  out.set_adapted(false);
  out.set_module({});
  list_lookup(out, 0);
  for (int norm = 0; norm < 3; ++norm) out.hidden_norm();
  out.linear({out.tokens, 2 * out.hidden, out.hidden / out.tp})
      .keeping(2 * out.own_tokens * out.hidden * out.operand);
}

/// Megatron's own fused kernel makes the gradient in a second fp32 copy of the logits.
void list_cross_entropy(Lister& out, double logits) {
  if (out.job.cross_entropy == CrossEntropy::in_place) {
    out.pointwise(logits, {.forward = 6, .backward = 2, .launches = 4}).keeping(logits * out.value);
    return;
  }
  const bool fused = out.job.cross_entropy == CrossEntropy::fused;
  out.pointwise(logits, fused ? Touches{.forward = 10, .backward = 5, .launches = 10}
                              : Touches{.forward = 17, .backward = 7, .launches = 20})
      .keeping(logits * 4)
      .needing(logits * (out.value + (fused ? 4 : 0)));
}

}  // namespace

Listing list_layer(const Job& job, LayerSpec spec, bool mtp) {
  Lister out(job);
  if (spec.has_attn_node()) out.begin(LayerNode::attn);
  list_mixer(out, spec.mixer);
  if (spec.mlp == Mlp::dense) list_dense_mlp(out);
  if (spec.mlp == Mlp::experts) list_experts(out);
  if (mtp) list_mtp(out);
  return std::move(out).finish();
}

Listing list_embedding(const Job& job) {
  Lister out(job);
  out.begin(LayerNode::embedding);
  list_lookup(out, out.hidden * ((job.padded_vocab() / out.tp) + job.shape.positions));
  if (job.shape.extras.vision) list_vision_tower(out, *job.shape.extras.vision);
  return std::move(out).finish();
}

/// Each MTP layer has logits of its own.
Listing list_loss(const Job& job) {
  Lister out(job);
  const double width = job.padded_vocab() / out.tp;
  out.begin(LayerNode::loss);
  out.hidden_norm();
  for (const Id head : ids(1 + job.shape.mtp_layers)) {
    Operation& output =
        out.linear({.rows = out.tokens, .in = out.hidden, .out = width, .wide = true}, Role::table);
    output.keeping(out.own_tokens * out.hidden * out.value)
        .needing(((output.frozen || job.fused_wgrad ? 0 : width) + (2 * out.tokens)) * out.hidden *
                 out.value);
    if (head > 0) output.weights = 0;
    list_cross_entropy(out, out.tokens * width);
  }
  return std::move(out).finish();
}

}  // namespace pipevet::kinds
