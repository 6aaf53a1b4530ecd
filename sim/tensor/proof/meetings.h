#pragma once

#include "sim/tensor/syntax/block.h"
#include "sim/tensor/trace/trace.h"

namespace pipevet::tensor {

/// A block on every rank of a grid, under one assignment of its cases.
struct Traces {
  const Block& block;
  const Sizes& sizes;
  Grid grid;
  std::vector<Trace> ranks;

  /// "tp rank 1", or "tp rank 1, dp rank 0".
  std::string who(Id rank) const;
  /// "all_reduce in the backward of line 10".
  std::string what(const Node& exchange) const;
  /// A finding at a term, on a rank as the real mesh numbers it.
  Finding finding(Id rank, Id term, Rule rule, std::string message) const;
};

struct Member {
  Id rank = 0;
  Id node = none;
};

/// The collectives of all ranks, paired up as NCCL would: by their order on each group.
struct Meetings {
  std::vector<std::vector<Member>> order;  ///< Each in the order of its group.
  std::optional<Finding> fault;            ///< A hang, or members that disagree.
  /// Members come from different lines. That is only a fault if something turns out wrong.
  std::optional<Finding> crossed;
  std::optional<Finding> warning;
};

Meetings find_meetings(const Traces& traces);

}  // namespace pipevet::tensor
