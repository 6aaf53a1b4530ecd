// Grouped-query attention: to all earlier tokens or within a window, with sinks and an output gate if any.

#include <algorithm>

#include "schedules/layers/kinds/lister.h"

namespace pipevet::kinds {
namespace {

// Rotary positions on the queries and keys. Unfused, they are a chain of slices, products and sums.
constexpr Touches fused_positions{.forward = 2, .backward = 2, .launches = 4};
constexpr Touches plain_positions{.forward = 11, .backward = 13, .launches = 20};

Reach reach_of(const Shape& shape, double seq, bool local) {
  if (!local) return Reach::causal(seq, seq);
  const double window = std::min<double>(shape.window, seq);
  return Reach::causal(shape.extras.chunked ? window : seq, window);
}

void list_context_exchanges(Lister& out, const Heads& heads) {
  const double shared = out.tokens * heads.shared;
  switch (out.job.context) {
    case ContextExchange::ring: return out.exchange(Exchange::context_ring, shared);
    case ContextExchange::all_gather: return out.exchange(Exchange::context_gather, shared);
    case ContextExchange::all_to_all: break;
  }
  const double queries = out.tokens * heads.queries * heads.qk_dim;
  for (const double values : {queries, shared / 2, shared / 2, queries}) {
    out.exchange(Exchange::context_all_to_all, values);
  }
}

}  // namespace

/// The first queries of a sequence have fewer keys before them than the window holds.
Reach Reach::causal(double seq, double window) {
  const double most = std::min(seq, window);
  return {most - (most * most / (2 * seq)), most};
}

/// With an all-to-all a context rank has fewer heads and whole sequences, which is the same work.
void list_attention_core(Lister& out, const Heads& heads, const Reach& reach) {
  const Job& job = out.job;
  const Id first = out.next();
  out.set_role(Role::core);
  Scores scores{reach.is_picked ? Scores::gathered : Scores::fused,
                out.tokens * heads.queries,
                reach.mean_keys,
                reach.most_keys,
                heads.qk_dim,
                heads.v_dim,
                job.attention_dropout};
  if (job.fused_attention) {
    out.add(scores);
  } else {
    scores.method = Scores::unfused;
    scores.most_keys = job.batch.seq;
    const double bytes = scores.queries * scores.most_keys * out.value;
    out.add(scores).keeping(bytes * (scores.dropout ? 2.5 : 1), Offload::core_attn).needing(bytes);
  }
  if (job.mesh.cp > 1) {
    // A ring merges a result for each rank. The others reorder what they exchange.
    const double rounds = job.context == ContextExchange::ring ? job.mesh.cp : 2;
    out.pointwise(scores.queries * heads.v_dim * rounds,
                  {.forward = 3, .backward = 3, .launches = 4 * rounds});
    list_context_exchanges(out, heads);
  }
  out.set_role(Role::other);
  out.recompute(Recompute::core_attn, first);
}

/// The projection shares attention's saved result, unless that is cast, or merged from the context ranks.
void list_attention_output(Lister& out, double width) {
  const Job& job = out.job;
  const bool copies = job.precision.fp8 || job.mesh.cp > 1;
  out.linear({out.tokens, width, out.hidden}, Role::projection)
      .holding(out.shape.bias ? out.hidden : 0)
      .keeping(out.tokens * width * (out.value + (copies ? out.operand : 0)), Offload::attn_proj);
}

void list_attention(Lister& out, bool local) {
  const Shape& shape = out.shape;
  const ModelExtras& extras = shape.extras;
  const double dim = !local && extras.global_head_dim > 0 ? extras.global_head_dim : shape.head_dim;
  const double kv_heads = !local && extras.global_kv_heads > 0 ? extras.global_kv_heads : shape.kv_heads;
  const double heads = shape.heads / out.tp;
  const double query = heads * dim;
  const double key = kv_heads / out.tp * dim;
  const double projected =
      (query * (shape.output_gate ? 2 : 1)) + (key * (!local && extras.keys_are_values ? 1 : 2));
  const double all = out.tokens * (query + (2 * key));

  out.linear({out.tokens, out.hidden, projected}, Role::projection).holding(shape.qkv_bias ? projected : 0);
  out.pointwise(out.tokens * (query + key), out.job.fused_rope ? fused_positions : plain_positions);
  out.pointwise(all, {.backward = 2})
      .holding(shape.sinks ? heads : 0)
      .keeping(all * out.value, Offload::core_attn);
  if (shape.qk_norm) {
    out.norm(out.tokens * query).holding(dim);
    out.norm(out.tokens * key).holding(dim);
  }
  list_attention_core(out, {heads, dim, dim, 2 * key}, reach_of(shape, out.job.batch.seq, local));
  if (shape.output_gate) {
    out.pointwise(out.tokens * query, {.forward = 3, .backward = 5, .launches = 2})
        .keeping(2 * out.tokens * query * out.value);
  }
  list_attention_output(out, query);
}

}  // namespace pipevet::kinds
