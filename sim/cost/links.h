#pragma once

#include "schedules/job/job.h"
#include "sim/cost/gpu.h"

namespace pipevet {

/// The ranks of one collective.
struct Group {
  Id size = 1;    ///< How many ranks there are.
  Id stride = 1;  ///< The difference between the numbers of two neighbouring ranks.
};

/// Prices traffic between GPUs. All groups of an axis talk at once, each GPU through its own NIC.
/// A node is here the GPUs that NVLink joins, which may fill a rack.
class Links {
 public:
  Links(const Gpu& gpu, const Job& job);

  /// Milliseconds to all-gather or reduce-scatter a tensor of `bytes` in all. An all-reduce is one of each.
  double gather(Group group, double bytes) const;
  /// Milliseconds for each rank to spread `bytes` evenly over the group.
  double all_to_all(Group group, double bytes) const;
  /// Milliseconds for each rank to send `far_bytes` to other nodes, while `near_bytes` pass within its own.
  /// Its kernel moves at most `most_gb_s`.
  double routed(Group group, double far_bytes, double near_bytes, double most_gb_s) const;
  /// Milliseconds to send one message, over the network or else over NVLink.
  double send(bool across_nodes, double bytes) const;
  /// Milliseconds to copy so many bytes between a GPU and its host.
  double to_host(double bytes) const { return bytes / host_; }

  /// How many of the job's GPUs one NVLink domain joins.
  Id node_gpus() const { return node_gpus_; }
  /// How many of the group's ranks share a node.
  double neighbours(Group group) const;
  /// How many nodes the group spreads over.
  double nodes(Group group) const { return group.size / neighbours(group); }
  bool share_node(Id rank, Id other) const { return rank / node_gpus_ == other / node_gpus_; }

 private:
  double latency(Group group) const;

  Id node_gpus_;
  double near_;     ///< Bytes in a millisecond over NVLink.
  double far_;      ///< Bytes in a millisecond over the network.
  double host_;     ///< Bytes in a millisecond between a GPU and its host.
  double latency_;  ///< Milliseconds that a message takes whatever its size.
};

}  // namespace pipevet
