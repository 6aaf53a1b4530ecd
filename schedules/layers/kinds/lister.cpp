#include "schedules/layers/kinds/lister.h"

namespace pipevet::kinds {

Lister::Lister(const Job& source)
    : job(source),
      shape(job.shape),
      hidden(shape.hidden),
      tp(job.mesh.tp),
      value(job.precision.value),
      operand(job.precision.operand()),
      sequences(job.microbatch_tokens() / job.batch.seq),
      tokens(job.microbatch_tokens() / job.mesh.cp),
      own_tokens(job.sequence_parallel ? tokens / tp : tokens),
      frozen_(job.tuning.frozen_language || job.tuning.lora_rank > 0) {}

void Lister::begin(LayerNode::Kind kind) { listing_.nodes.emplace_back(kind).operations.reserve(24); }

Operation& Lister::add(const Kernel& kernel) {
  return listing_.nodes.back().operations.emplace_back(
      Operation{.kernel = kernel, .role = role_, .frozen = frozen_, .graphed = graphed_});
}

/// An adapter is two narrow products beside the frozen one, whose result is added to that one's.
Operation& Lister::linear(const Product& product, std::optional<Role> role) {
  const auto weighted = [&](const Product& own) -> Operation& {
    Operation& operation = add(own).holding(own.in * own.out * own.matrices);
    if (role == Role::expert) operation.role = Role::expert;
    return operation;
  };
  if (const double rank = job.tuning.lora_rank; adapted_ && rank > 0) {
    const auto [rows, in, out, matrices, wide, fused] = product;
    weighted({rows, in, rank, matrices, true}).keeping(rows * rank * value).frozen = false;
    weighted({rows, rank, out, matrices, true}).frozen = false;
    pointwise(rows * out, {.forward = 3, .backward = 1});
  }
  Operation& operation = weighted(product);
  operation.role = role.value_or(role_);
  return operation;
}

Operation& Lister::norm(double values) {
  return pointwise(values, {.forward = 2, .backward = 3, .launches = 2}).keeping(values * value);
}

Operation& Lister::hidden_norm() {
  return norm(own_tokens * hidden).holding(hidden * (shape.norm_bias ? 2 : 1));
}

void Lister::input_norm(bool is_own_module, std::optional<Offload::Module> offload) {
  const Id first = next();
  hidden_norm().keeping(0, is_own_module ? offload : std::nullopt);
  const bool feeds_qkv = offload == Offload::attn_norm;
  keep(own_tokens * hidden * operand, feeds_qkv ? std::optional(Offload::qkv_linear) : std::nullopt);
  if (is_own_module) recompute(Recompute::layernorm, first, own_tokens * hidden * value);
}

/// In the backward, the two branches' gradients are added.
void Lister::residual() {
  if (shape.extras.post_norms) hidden_norm();
  const double values = own_tokens * hidden;
  if (job.hidden_dropout) {
    pointwise(values, {.forward = 3.5, .backward = 5.5, .launches = 2}).keeping(values);
  } else {
    pointwise(values, {.forward = 3, .backward = 3, .launches = 2});
  }
}

void Lister::recompute(Recompute::Module module, Id first, double kept) {
  if (!job.recompute.has(module)) return;
  std::vector<Checkpoint>& checkpoints = listing_.nodes.back().checkpoints;
  std::erase_if(checkpoints, [&](const Checkpoint& inner) { return inner.first >= first; });
  checkpoints.push_back({first, next(), kept});
}

void Lister::detach(Id first) {
  for (Operation& operation : listing_.nodes.back().operations | std::views::drop(first)) {
    operation.forward_only = operation.frozen = true;
    operation.saved = 0;
  }
}

}  // namespace pipevet::kinds
