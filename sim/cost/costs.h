#pragma once

#include "schedules/ir/program.h"
#include "sim/graph/matching.h"

namespace pipevet {

/// Gives the engine the duration of each step, transfer and collective, as it starts and in the order of
/// time. In this base class nothing takes any time, which is all that verifying needs.
class Costs {
 public:
  Costs() = default;
  virtual ~Costs() = default;
  Costs(const Costs&) = default;
  Costs& operator=(const Costs&) = default;
  Costs(Costs&&) = default;
  Costs& operator=(Costs&&) = default;

  /// The duration of a step that occupies its stream (see is_work).
  virtual double step(const Program& /*program*/, Id /*step*/) const { return 0; }
  /// The duration of a matched send and receive.
  virtual double transfer(const Program& /*program*/, const Transfer& /*transfer*/) const { return 0; }
  /// The duration of a collective, once all its ranks have arrived.
  virtual double collective(const Program& /*program*/, const Meeting& /*meeting*/) const { return 0; }
  /// Whether a duration may depend on the microbatch, so that no stretch of the timeline stands for another.
  virtual bool differ_by_microbatch() const { return false; }
};

}  // namespace pipevet
