#pragma once

#include "sim/forecast.h"
#include "sim/plan/space.h"

namespace pipevet::plan {

/// One way to lay a job out, which has been verified and fits in memory.
struct Plan {
  Job job;
  std::string flags;  ///< Megatron's flags that give this layout, quoted for a shell.
  Prediction prediction;
  Findings findings;  ///< The warnings from verifying the plan; it has no errors.
  Id place = 1;       ///< The plan's rank, from 1. Plans that the cost model cannot tell apart share one.
};

/// What a search for plans found.
struct Result {
  Job job;                    ///< The job without any parallelism, for its shape and its batch.
  std::vector<Plan> plans{};  ///< The fastest plan comes first.
  Rejections rejections{};
  /// The least lower bound, in seconds, among the layouts that there was no time to simulate, if any.
  std::optional<double> untimed_bound_s{};
};

/// How much a search for plans may do.
struct Effort {
  Id plans = 8;                 ///< The most plans to return.
  double layer_passes = 1.2e6;  ///< The search stops after simulating about this many forwards of a layer.
  unsigned threads = 0;         ///< Threads to use, or 0 for every core. The result does not depend on it.
  bool unrolls = false;         ///< Whether every microbatch is simulated, even where they repeat.
};

/// The fastest layouts of a job that keep what `pinned` sets. Throws InvalidInput for a job that cannot be
/// read or priced.
Result find_plans(const Arguments& arguments, const Arguments& pinned, const Gpu& gpu, const Checks& checks,
                  const Effort& effort = {});

/// The finding for a result that has no plans: why there are none, and what may help.
Finding no_plan(const Result& result, const Gpu& gpu);

}  // namespace pipevet::plan
