#pragma once

#include <deque>

#include "sim/cost/costs.h"
#include "sim/cost/model_cost.h"

namespace pipevet {

/// The costs of a job's own program on a GPU, in milliseconds. The job and the GPU must outlive it.
class JobCosts final : public Costs {
 public:
  /// The job must have no refusals. Throws as ModelCost does.
  JobCosts(const Job& job, const Gpu& gpu);

  double step(const Program& program, Id step) const override;
  double transfer(const Program& program, const Transfer& transfer) const override;
  double collective(const Program& program, const Meeting& meeting) const override;
  bool differ_by_microbatch() const override { return !slowest_.empty(); }

  /// How many of the data-parallel replicas may be the one that needs the most memory.
  Id fullest_replicas() const { return count(fullest_); }
  /// The cost of the node that a step of a pass runs, on one of those replicas.
  const LayerCost::Node& fullest_node(const Program& program, const LayerNode& node, Id replica) const;
  /// Bytes of the tensor that a collective within a pass carries, or 0 if that is not known.
  double bytes_of(const Program& program, Id collective) const;
  /// The costs of the job's model, for a microbatch of full length.
  const ModelCost& model_cost() const { return model_cost_; }
  std::span<const Stage> stages() const { return stages_; }
  /// Bytes that the optimizer's step needs while it runs, on each GPU of a pipeline rank.
  double optimizer_scratch(Id rank) const {
    return model_cost_.optimizer_scratch(model_cost_.weights_of_rank(stages_, rank));
  }
  /// The memory that each GPU of a pipeline rank holds throughout a step.
  Memory resident(Id rank) const { return model_cost_.resident(stages_, rank); }
  /// Whether FSDP keeps whole stages of weights or gradients between passes.
  bool keeps_stages_unsharded() const {
    return model_cost_.job().fsdp.keeps_weights || model_cost_.job().fsdp.keeps_gradients;
  }
  /// What FSDP holds of a stage while that is unsharded.
  Memory unsharded(Id stage) const { return model_cost_.unsharded(stages_, stage); }

 private:
  /// The costs of the model for one of a job's unequal microbatches.
  struct Microbatch {
    Microbatch(Job alike, const Gpu& gpu) : job(std::move(alike)), cost(job, gpu) {}

    Job job;
    ModelCost cost;
  };
  using Microbatches = std::deque<Microbatch>;

  const LayerCost& layer_cost_of(const Microbatches& microbatches, const Program& program,
                                 const LayerNode& node, LayerNode::Kind owner) const;

  ModelCost model_cost_;
  std::vector<Stage> stages_;
  // A replica lists no microbatches if all are alike.
  Microbatches slowest_;
  std::deque<Microbatches> fullest_;
};

}  // namespace pipevet
