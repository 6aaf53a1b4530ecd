#include "sim/cost/weights.h"

#include <algorithm>

namespace pipevet {

void Weights::add(const kinds::Operation& operation) {
  using enum kinds::Role;
  const auto group = operation.role == expert ? &WeightCount::experts : &WeightCount::dense;
  all.*group += operation.weights;
  if (!operation.frozen) trained.*group += operation.weights;
  if (operation.role == table || operation.role == vision) wide += operation.weights;
}

Replicas::Replicas(const Job& job, const Links& links)
    : links_(links),
      dense_{std::max<Id>(job.mesh.cp * job.mesh.dp / job.fsdp.replicas, 1), job.mesh.tp},
      experts_{std::max<Id>(job.mesh.edp() / job.fsdp.replicas, 1), job.mesh.etp * job.mesh.ep},
      copies_{job.fsdp.replicas, dense_.size * dense_.stride} {}

std::pair<double, double> Replicas::gather_ms(const WeightCount& weights, double bytes) const {
  const auto time = [&](Group group, double n) { return n == 0 ? 0 : links_.gather(group, n * bytes); };
  return {time(dense_, weights.dense), time(experts_, weights.experts)};
}

double Replicas::sum_copies_ms(const WeightCount& weights, double bytes) const {
  return 2 * links_.gather(copies_, share(weights) * bytes);
}

}  // namespace pipevet
