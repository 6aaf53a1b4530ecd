#pragma once

#include "sim/cost/costs.h"
#include "sim/cost/workload.h"

namespace pipevet {

/// The costs of a job's own program on a GPU, in milliseconds. The job and the GPU must outlive it.
class JobCosts final : public Costs {
 public:
  /// The job must have no refusals. Throws as Workload does.
  JobCosts(const Job& job, const Gpu& gpu);

  double step(const Program& program, Id step) const override;
  double transfer(const Program& program, const Transfer& transfer) const override;
  double collective(const Program& program, const Meeting& meeting) const override;

  /// For a node of a pass. A collective of the embedding or the loss needs to be told which.
  const Piece& piece_of(const Program& program, const LayerNode& node, LayerNode::Kind end) const;
  // By pipeline rank.
  double optimizer_scratch(Id rank) const {
    return workload_.optimizer_scratch(workload_.weights_of_rank(stages_, rank));
  }
  Memory resident(Id rank) const { return workload_.resident(stages_, rank); }

 private:
  double sync_ms(const Program& program, Id launch) const;

  Workload workload_;
  std::vector<Stage> stages_;
};

}  // namespace pipevet
