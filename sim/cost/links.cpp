#include "sim/cost/links.h"

#include <algorithm>
#include <cmath>

namespace pipevet {
namespace {

// The share of a link's rate that NCCL reaches with large messages. It is not fitted.
constexpr double nvlink_efficiency = 0.75;
constexpr double network_efficiency = 0.9;
constexpr double host_efficiency = 0.75;

/// A job that needs several racks gets the same number of GPUs in each, and so may not fill them.
Id nvlink_domain(const Gpu& gpu, const Job& job) {
  const Id node = static_cast<Id>(gpu.node_gpus);
  if (gpu.rack_gpus <= node) return job.node_gpus > 0 ? std::min(job.node_gpus, node) : node;
  Id share = std::min(static_cast<Id>(gpu.rack_gpus), job.gpus);
  while (share > node && job.gpus % share != 0) --share;
  return share;
}

}  // namespace

Links::Links(const Gpu& gpu, const Job& job)
    : node_gpus_(nvlink_domain(gpu, job)),
      near_(gpu.nvlink_gb_s * nvlink_efficiency * 1e6),
      far_(gpu.network_gb_s * network_efficiency * 1e6),
      host_(gpu.host_gb_s * host_efficiency * 1e6),
      latency_(gpu.latency_us / 1e3) {}

double Links::neighbours(Group group) const {
  return std::clamp<Id>(node_gpus_ / group.stride, 1, group.size);
}

/// A ring takes a step for each neighbour, and a tree one for each doubling of the nodes. Among more than
/// eight neighbours, NVLink's switch reaches all at once.
double Links::latency(Group group) const {
  return latency_ * (1 + ((std::min(neighbours(group), 8.0) - 1) / 2) + std::log2(nodes(group)));
}

/// A ring enters and leaves a node once, and a group runs one through the NIC of each of its GPUs there.
double Links::gather(Group group, double bytes) const {
  if (group.size == 1) return 0;
  const double rate = nodes(group) > 1 ? std::min(near_, neighbours(group) * far_) : near_;
  return latency(group) + (bytes * (group.size - 1) / group.size / rate);
}

double Links::all_to_all(Group group, double bytes) const {
  const double each = bytes / group.size;
  return routed(group, each * (group.size - neighbours(group)), each * (neighbours(group) - 1), near_ / 1e6);
}

double Links::routed(Group group, double far_bytes, double near_bytes, double most_gb_s) const {
  if (group.size == 1) return 0;
  return latency(group) + std::max(far_bytes / far_, near_bytes / std::min(near_, most_gb_s * 1e6));
}

double Links::send(bool across_nodes, double bytes) const {
  return latency_ + (bytes / (across_nodes ? far_ : near_));
}

}  // namespace pipevet
