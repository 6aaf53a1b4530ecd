// DeepSeek's multi-latent attention, to all earlier tokens or to those that an indexer picks.

#include "schedules/layers/kinds/lister.h"

namespace pipevet::kinds {
namespace {

/// Every tensor rank has the whole of the two projections down.
void list_compression(Lister& out) {
  const Latent& latent = out.shape.latent;
  for (const auto& [rank, positions] : {std::pair{latent.q_rank, Id{0}}, {latent.kv_rank, latent.rope_dim}}) {
    if (rank == 0) continue;
    const double width = 0.0 + rank + positions;
    out.linear({out.own_tokens, out.hidden, width});
    out.norm(out.own_tokens * width)
        .holding(out.shape.qk_norm ? rank : 0)
        .keeping(out.own_tokens * width * out.value);
  }
}

/// The indexer scores every earlier token with narrow heads that share one key, and keeps the indices of the
/// best. Its scores are taken to be made and ranked a block at a time, and to have no backward.
void list_indexer(Lister& out, double query_rank, double picked) {
  const auto [heads, dim, topk] = out.shape.indexer;
  const double seq = out.job.batch.seq;
  out.linear({out.own_tokens, query_rank, 1.0 * heads * dim});
  out.linear({out.own_tokens, out.hidden, 0.0 + dim + heads});
  out.norm(out.own_tokens * dim).holding(2.0 * dim).keeping(out.own_tokens * picked * 4);
  out.add(Scores{Scores::gathered, out.own_tokens * heads, seq / 2, seq, 1.0 * dim, 0}).forward_only = true;
  out.pointwise(out.own_tokens * seq / 2, {.forward = 6, .launches = 4}).forward_only = true;
}

}  // namespace

/// Dense attention saves the projection up as well as the keys and values that are copied out of it. Sparse
/// attention folds that projection into its queries and its result, and attends to the compressed keys.
void list_latent_attention(Lister& out, bool sparse) {
  const Shape& shape = out.shape;
  const auto [q_rank, kv_rank, rope_dim, v_dim] = shape.latent;
  const double heads = shape.heads / out.tp;
  const double query_rank = q_rank > 0 ? q_rank : out.hidden;
  const double qk_dim = 0.0 + shape.head_dim + rope_dim;
  const double compressed = 0.0 + kv_rank + rope_dim;
  const Heads core = sparse ? Heads{heads, compressed, 1.0 * kv_rank, compressed}
                            : Heads{heads, qk_dim, 1.0 * v_dim, heads * (qk_dim + v_dim)};
  Reach reach = Reach::causal(out.job.batch.seq, sparse ? shape.indexer.topk : out.job.batch.seq);
  reach.is_picked = sparse;

  list_compression(out);
  if (sparse) list_indexer(out, query_rank, reach.most_keys);
  const Id first = out.next();
  const double kv_width = heads * (0.0 + shape.head_dim + v_dim);
  const double all = out.tokens * ((heads * core.qk_dim) + core.shared);
  out.linear({out.tokens, query_rank, heads * qk_dim});
  out.linear({out.tokens, 1.0 * kv_rank, kv_width})
      .keeping(out.tokens * (sparse ? heads * (qk_dim + kv_rank) : kv_width) * out.value);
  out.pointwise(all, {.forward = 3, .backward = 3, .launches = 12})
      .keeping(all * out.value, Offload::core_attn);
  out.recompute(Recompute::mla_up_proj, first);
  list_attention_core(out, core, reach);
  list_attention_output(out, heads * v_dim);
}

}  // namespace pipevet::kinds
