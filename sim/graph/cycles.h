#pragma once

#include <functional>
#include <span>
#include <vector>

#include "sim/graph/graph.h"

namespace pipevet {

/// A strongly connected component of the graph: a set of nodes that all wait for one another.
struct Knot {
  /// The nodes of the knot's shortest cycle, each of which waits for the one before it. Empty unless `first`.
  std::vector<Id> cycle;
  bool first = true;  ///< Whether no other knot comes before this one. Otherwise no run would reach it.
};

/// What the search for knots needs of a graph. Its members are those of Graph.
struct GraphView {
  Id size;
  std::function<std::span<const Id>(Id node)> successors;
  std::function<bool(Id node)> is_crossing;
};

/// Finds the knots among `stuck`, a rising list of nodes that includes every successor of each. A cycle's
/// length is its number of crossings, which is what a reader must follow. The search for the shortest is
/// exhaustive in a knot of up to a few thousand nodes; in a larger one it starts only from the nodes nearest
/// to where a run stops.
std::vector<Knot> find_knots(const GraphView& graph, const std::vector<Id>& stuck);
std::vector<Knot> find_knots(const Graph& graph, const std::vector<Id>& stuck);

}  // namespace pipevet
