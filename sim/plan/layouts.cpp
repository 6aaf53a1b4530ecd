#include "sim/plan/layouts.h"

#include <algorithm>
#include <numeric>

#include "sim/plan/bounds.h"

namespace pipevet::plan {
namespace {

/// The cost of each end of the model, in decoder layers of average cost.
struct Ends {
  double embedding;
  double mtp;
  double loss;
};

Ends ends_of(const ModelCost& model_cost) {
  const auto cost = [&](const Stage& stage) {
    const StageCost sum = stage_cost_of(model_cost, stage);
    return sum.forward + sum.backward + sum.delayed;
  };
  const Shape& shape = model_cost.job().shape;
  const Id mtp_layers = shape.mtp_layers;
  Stage all;
  for (const LayerSpec spec : shape.specs) all.layers.push_back({.spec = spec});
  const double layer = cost(all) / shape.layers;
  return {
      cost({.embedding = true}) / layer,
      mtp_layers == 0 ? 0 : mtp_layers * cost({.layers = {{.spec = shape.mtp_spec(), .mtp = true}}}) / layer,
      cost({.loss = true}) / layer};
}

/// Deals layers one at a time, each to the lightest rank or to the lightest stage. Among equals it goes to
/// the later rank, which holds fewer microbatches. No stage stays empty.
Layout dealt(const Job& job, const Ends& ends, Id vp, bool by_rank) {
  const Id size = job.pp * vp;
  std::vector<Id> layers(size, 1);
  layers.front() = layers.back() = 0;
  std::vector<double> stages(layers.begin(), layers.end());
  stages.front() += ends.embedding;
  stages.back() += ends.mtp + ends.loss;
  std::vector<double> ranks(job.pp);
  for (const Id stage : ids(size)) ranks[stage % job.pp] += stages[stage];

  const auto lightest_stage_of = [&](Id rank) {
    const Id chunk = std::ranges::min(ids(vp), {}, [&](Id c) { return stages[(c * job.pp) + rank]; });
    return (chunk * job.pp) + rank;
  };
  std::vector<Id> lightest(job.pp);
  for (const Id rank : ids(job.pp)) lightest[rank] = lightest_stage_of(rank);

  for (Id given = std::accumulate(layers.begin(), layers.end(), Id{0}); given < job.shape.layers; ++given) {
    const Id rank = std::ranges::min(ids(job.pp), {}, [&](Id r) {
      const double stage = stages[lightest[r]];
      return std::tuple(by_rank ? ranks[r] : stage, by_rank ? stage : ranks[r], job.pp - r);
    });
    ++layers[lightest[rank]];
    ++stages[lightest[rank]];
    ++ranks[rank];
    lightest[rank] = lightest_stage_of(rank);
  }
  Layout layout;
  for (const Id n : layers) layout.emplace_back(n, 't');
  layout.front().insert(0, "E");
  layout.back() += std::string(job.shape.mtp_layers, 'm') + "L";
  return layout;
}

}  // namespace

std::vector<Layout> balanced_layouts(const ModelCost& model_cost, Id vp) {
  const Job& job = model_cost.job();
  const Ends ends = ends_of(model_cost);
  std::vector<Layout> layouts{dealt(job, ends, vp, true), dealt(job, ends, vp, false)};
  // With ends that weigh nothing, the split is Megatron's plain one.
  if (job.shape.layers % (job.pp * vp) == 0) layouts.push_back(dealt(job, {}, vp, false));
  std::ranges::sort(layouts);
  layouts.erase(std::ranges::unique(layouts).begin(), layouts.end());
  return layouts;
}

}  // namespace pipevet::plan
