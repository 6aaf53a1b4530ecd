#include "sim/cost/model_cost.h"

#include <fmt/core.h>

#include <algorithm>

#include "schedules/layers/kinds/kinds.h"

namespace pipevet {
namespace {

/// The workspaces of cuBLAS and Transformer Engine. Grouped products run on four streams, with one each.
constexpr double library_workspace = 100U << 20U;
constexpr double grouped_workspace = 128U << 20U;
/// Weights that Adam updates in a millisecond on one GPU's share of the host. It is not fitted.
constexpr double host_adam_rate = 1e6;

Saving saving_of(const Job& job, const Layer& layer, std::size_t place) {
  const Recompute& recompute = job.recompute;
  switch (recompute.method) {
    case Recompute::selective: return layer.index < job.offload.layers ? Saving::offloaded : Saving::kept;
    // Megatron's block method passes over MTP layers.
    case Recompute::block: return place < recompute.layers && !layer.mtp ? Saving::recomputed : Saving::kept;
    case Recompute::periodic:
      return (layer.index + 1) % recompute.layers == 0 ? Saving::recomputed : Saving::kept;
    case Recompute::uniform:
    case Recompute::products: break;
  }
  return Saving::recomputed;
}

}  // namespace

ModelCost::ModelCost(const Job& job, const Gpu& gpu)
    : job_(job), gpu_(gpu), links_(gpu, job), replicas_(job, links_), kernels_(gpu, job) {
  if (job.shape.vocab == 0) {
    throw InvalidInput(
        "only the job's tokenizer knows its vocabulary; end the command with `-- --vocab-size N`");
  }
  if (job.precision.fp8 && gpu.fp8_tflops == 0) {
    throw InvalidInput(fmt::format(
        "the job uses fp8, which {} lacks; end the command with `-- --fp8-format None`", gpu.name));
  }
  const LayerPricer pricer(job, gpu, kernels_, links_);
  pass_ms_ = pricer.pass_ms();
  const kinds::Listing embedding = kinds::list_embedding(job);
  for (const kinds::Operation& operation : embedding.operations()) {
    if (operation.role == kinds::Role::table) table_.add(operation);
  }
  embedding_ = pricer.embedding(embedding);
  loss_ = pricer.loss(kinds::list_loss(job));
  for (const LayerSpec spec : std::set(job.shape.specs.begin(), job.shape.specs.end())) {
    price_layer(pricer, spec, false);
  }
  if (job.shape.mtp_layers > 0) price_layer(pricer, job.shape.mtp_spec(), true);
}

void ModelCost::price_layer(const LayerPricer& pricer, LayerSpec spec, bool mtp) {
  const kinds::Listing listing = kinds::list_layer(job_, spec, mtp);
  std::uint64_t shapes = 0;
  for (const kinds::Operation& operation : listing.operations()) {
    const auto* product = std::get_if<kinds::Product>(&operation.kernel);
    if (product == nullptr || product->wide || operation.frozen) continue;
    const std::pair shape{product->in, product->out};
    const auto row = static_cast<std::size_t>(std::ranges::find(shapes_, shape) - shapes_.begin());
    if (row == shapes_.size()) shapes_.push_back(shape);
    shapes |= std::uint64_t{1} << row;
  }
  const auto add = [&](Saving saving) {
    layers_.push_back({{spec, mtp, saving}, pricer.layer(listing, saving), shapes});
  };
  add(Saving::kept);
  if (job_.recompute.method != Recompute::selective) add(Saving::recomputed);
  if (job_.offload.layers > 0) add(Saving::offloaded);
}

ModelCost::LayerKey ModelCost::key_of(const Stage& stage, std::size_t place) const {
  const Layer& layer = stage.layers[place];
  return {layer.spec, layer.mtp, saving_of(job_, layer, place)};
}

const ModelCost::PricedLayer& ModelCost::priced(const Stage& stage, std::size_t place) const {
  return *std::ranges::find(layers_, key_of(stage, place), &PricedLayer::key);
}

const LayerCost& ModelCost::layer(const Stage& stage, std::size_t place) const {
  return priced(stage, place).cost;
}

bool ModelCost::cost_the_same(const Stage& a, const Stage& b) const {
  const auto same_at = [&](Id place) { return key_of(a, place) == key_of(b, place); };
  return a.embedding == b.embedding && a.loss == b.loss && a.layers.size() == b.layers.size() &&
         std::ranges::all_of(ids(count(a.layers)), same_at);
}

double ModelCost::message_ms(Id from, Id to) const {
  const Id width = job_.mesh.width();
  const bool near = links_.share_node(std::min(from, to) * width, ((std::max(from, to) + 1) * width) - 1);
  return links_.send(!near, hidden_bytes(job_));
}

Weights ModelCost::weights_of(std::span<const Stage> stages, Id stage) const {
  const Stage& own = stages[stage];
  Weights weights;
  for (const Id place : ids(count(own.layers))) weights = weights + layer(own, place).weights;
  if (own.looks_up()) weights = weights + (own.embedding ? embedding_.weights : table_);
  if (own.loss && !(job_.shape.tied && own.looks_up())) weights = weights + loss_.weights;
  return weights;
}

Weights ModelCost::weights_of_rank(std::span<const Stage> stages, Id rank) const {
  Weights weights;
  for (const Id chunk : ids(count(stages) / job_.pp))
    weights = weights + weights_of(stages, job_.stage_of(rank, chunk));
  return weights;
}

/// How many of the weights this GPU, or its host, updates.
double ModelCost::optimized(const Weights& weights) const {
  return job_.shards_optimizer() ? replicas_.share(weights.trained) : weights.trained.total();
}

/// Bytes of these weights when they are ready for use. An fp8 weight is kept both as it is and transposed.
double ModelCost::weight_bytes(const Weights& weights) const {
  const Precision& bytes = job_.precision;
  const double all = weights.all.total();
  const double narrow = bytes.fp8 ? all - weights.wide : 0;
  return ((bytes.fp8_weights ? all - narrow : all) * bytes.value) + (2 * narrow);
}

/// A deferred weight gradient keeps the output layer's input and the gradient of its logits.
double ModelCost::deferred_bytes() const {
  const double width = job_.shape.hidden + (job_.padded_vocab() / job_.mesh.tp);
  return std::min(job_.deferred_wgrads, job_.microbatches()) * job_.microbatch_tokens() / job_.mesh.cp *
         width * job_.precision.value;
}

/// Where a product adds its weight's gradient straight to the sum, one tensor for each shape of weight is
/// cached, to hand to autograd in its place.
double ModelCost::cached_gradients(std::span<const Stage> stages, Id rank) const {
  if (!job_.fused_wgrad) return 0;
  std::uint64_t shapes = 0;
  double values = 0;
  for (const Id chunk : ids(count(stages) / job_.pp)) {
    const Stage& stage = stages[job_.stage_of(rank, chunk)];
    for (const Id place : ids(count(stage.layers))) shapes |= priced(stage, place).shapes;
    if (stage.loss) values += loss_.weights.trained.total();
  }
  for (const Id row : ids(count(shapes_))) {
    if (((shapes >> row) & 1U) != 0) values += shapes_[row].first * shapes_[row].second;
  }
  return values * job_.precision.value;
}

/// FSDP has two layers whole at a time, the one that runs and the one that travels. The embedding and the
/// output layer stay gathered beside them.
void ModelCost::add_fsdp_buffers(std::span<const Stage> stages, Id rank, Memory& memory) const {
  Weights largest;
  Weights ends;
  for (const Id chunk : ids(count(stages) / job_.pp)) {
    const Stage& stage = stages[job_.stage_of(rank, chunk)];
    for (const Id place : ids(count(stage.layers))) {
      const Weights& weights = layer(stage, place).weights;
      if (weights.all.total() > largest.all.total()) largest = weights;
    }
    if (stage.embedding) ends = ends + embedding_.weights;
    if (stage.loss && !(job_.shape.tied && stage.embedding)) ends = ends + loss_.weights;
  }
  if (job_.gathers_layers()) memory.weights += weight_bytes(ends + largest + largest);
  if (job_.reduces_layers()) {
    memory.gradients += std::max(2 * largest.trained.total(), ends.trained.total()) * job_.precision.gradient;
  }
}

Memory ModelCost::resident(std::span<const Stage> stages, Id rank) const {
  const Precision& bytes = job_.precision;
  const Weights weights = weights_of_rank(stages, rank);
  const double messages = job_.pp > 1 ? 2 * hidden_bytes(job_) : 0;
  Memory memory{.weights = weight_bytes(weights),
                .gradients = weights.trained.total() * bytes.gradient,
                .optimizer = optimized(weights) * bytes.optimizer * (1 - job_.offload.optimizer),
                .workspace = library_workspace + cached_gradients(stages, rank) + messages};
  if (job_.grouped_gemm) memory.workspace += grouped_workspace;
  if (job_.deferred_wgrads > 0 && rank + 1 == job_.pp) memory.activations = deferred_bytes();
  if (job_.sharding < Sharding::gradients) return memory;

  const double on_gpu = job_.offload.shards ? 0 : 1;
  memory.gradients = on_gpu * replicas_.share(weights.trained) * bytes.gradient;
  if (job_.sharding == Sharding::weights) {
    memory.weights = on_gpu * replicas_.share(weights.all) * (bytes.fp32_shards ? 4 : bytes.value);
  }
  add_fsdp_buffers(stages, rank, memory);
  return memory;
}

Memory ModelCost::unsharded(std::span<const Stage> stages, Id stage) const {
  const Weights weights = weights_of(stages, stage);
  return {.weights = job_.fsdp.keeps_weights ? weight_bytes(weights) : 0,
          .gradients = job_.fsdp.keeps_gradients ? weights.trained.total() * job_.precision.gradient : 0};
}

/// Gradients are zeroed and scaled. A GPU's own share is then measured, clipped, used by Adam, which reads
/// and writes its state, and copied to the weights. An offloaded share goes to the host as gradients, and
/// comes back as weights.
double ModelCost::optimizer_ms(const Weights& weights) const {
  const Precision& bytes = job_.precision;
  const double own = (4 * 4) + (2 * bytes.optimizer) + 4 + bytes.value;
  const double gradients = job_.sharding < Sharding::gradients ? weights.trained.total() : optimized(weights);
  const double offloaded = optimized(weights) * job_.offload.optimizer;
  return kernels_.traffic((3 * bytes.gradient * gradients) + (own * (optimized(weights) - offloaded))) +
         links_.to_host(offloaded * (bytes.gradient + bytes.value)) + (offloaded / host_adam_rate);
}

/// Only the first stage is cut into buckets, which travel while the rest of its layers compute. The
/// embedding's has nothing left to hide behind. What FSDP exchanges layer by layer is priced with the layers.
ModelCost::Sync ModelCost::sync(std::span<const Stage> stages, Id stage, bool of_gradients) const {
  const Weights weights = weights_of(stages, stage);
  const double of_weight = job_.precision.fp8_weights ? 1 : job_.precision.value;
  const double bytes = of_gradients ? job_.precision.gradient : of_weight;
  const double copies = of_gradients ? replicas_.sum_copies_ms(weights.trained, bytes) : 0;
  if (of_gradients ? job_.reduces_layers() : job_.gathers_layers()) return {copies, copies, 0};

  const double rounds = job_.shards_optimizer() ? 1 : 2;
  const bool moves_all = !of_gradients && job_.sharding == Sharding::weights;
  const auto [dense_round, experts_round] =
      replicas_.gather_ms(moves_all ? weights.all : weights.trained, bytes);
  const double dense = (rounds * dense_round) + copies;
  const double all = dense + (rounds * experts_round);
  if (!(of_gradients ? job_.overlap.grad_reduce : job_.overlap.param_gather)) return {dense, all, 0};

  double compute = 0;
  for (const Id place : ids(count(stages[stage].layers))) {
    for (const auto kind : {LayerNode::attn, LayerNode::mlp, LayerNode::dense}) {
      compute += layer(stages[stage], place).ms({kind, of_gradients ? Op::B : Op::F}, false);
    }
  }
  const double embedding = stage == 0 ? rounds * replicas_.gather_ms(table_.trained, bytes).first : 0;
  const double hidden = std::min(compute, all - embedding);
  const double left = stage == 0 ? all - hidden : all;
  return {std::min(dense, left), left, gpu_.overlap_cost * hidden};
}

}  // namespace pipevet
