#pragma once

#include <vector>

#include "sim/graph/graph.h"

namespace pipevet {

/// A set of nodes that all wait for one another.
struct Knot {
  std::vector<Id> cycle;  ///< The shortest cycle of a first knot. Each node waits for the one before it.
  bool first = true;      ///< False if it lies behind another knot, so that no run would reach it.
};

/// The knots among `stuck`, a rising list of nodes that holds every successor of each.
/// A cycle's length is its number of crossings, which is what a reader must follow.
/// The search is exhaustive in a knot of up to a few thousand nodes; in a larger one it starts only from
/// the nodes nearest to where a run stops.
std::vector<Knot> find_knots(const Graph& graph, const std::vector<Id>& stuck);

}  // namespace pipevet
