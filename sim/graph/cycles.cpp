// The only file that includes Boost, whose headers are slow to compile and to lint.

#include "sim/graph/cycles.h"

#include <algorithm>
#include <boost/graph/breadth_first_search.hpp>
#include <boost/graph/compressed_sparse_row_graph.hpp>
#include <boost/graph/dijkstra_shortest_paths_no_color_map.hpp>
#include <boost/graph/strong_components.hpp>
#include <boost/property_map/function_property_map.hpp>
#include <boost/range/iterator_range_core.hpp>
#include <limits>
#include <utility>

namespace pipevet {
namespace {

using Csr = boost::compressed_sparse_row_graph<boost::directedS, boost::no_property, boost::no_property,
                                               boost::no_property, Id, Id>;
using Length = std::uint64_t;

template <class T>
auto by_vertex(std::vector<T>& values) {
  return boost::make_iterator_property_map(values.begin(), boost::typed_identity_property_map<Id>());
}

/// The graph among some nodes, numbered by their position in `nodes`, without self-edges.
/// `position` is scratch, by node of the whole graph, and is all `none` before and after.
Csr subgraph(const GraphView& graph, const std::vector<Id>& nodes, std::vector<Id>& position) {
  for (const Id i : ids(count(nodes))) position[nodes[i]] = i;
  std::vector<std::pair<Id, Id>> edges;
  for (const Id i : ids(count(nodes))) {
    for (const Id next : graph.successors(nodes[i])) {
      if (position[next] != none && next != nodes[i]) edges.emplace_back(i, position[next]);
    }
  }
  for (const Id node : nodes) position[node] = none;
  return {boost::edges_are_sorted, edges.begin(), edges.end(), count(nodes)};
}

/// Where to look for cycles: every one passes through a crossing. They are listed
/// breadth first from the knot's lowest step, which is the earliest on its lowest rank.
std::vector<Id> starting_points(const GraphView& graph, const std::vector<Id>& nodes, const Csr& knot) {
  constexpr std::size_t work = 4'000'000;
  const std::size_t most = std::max<std::size_t>(4, work / nodes.size());
  std::vector<Id> order;
  auto out = std::back_inserter(order);
  std::vector<boost::default_color_type> colours(nodes.size());
  boost::queue<Id> queue;
  boost::breadth_first_search(
      knot, 0, queue,
      boost::make_bfs_visitor(
          boost::write_property(boost::typed_identity_property_map<Id>(), out, boost::on_discover_vertex())),
      by_vertex(colours));
  std::erase_if(order, [&](Id vertex) { return !graph.is_crossing(nodes[vertex]); });
  order.resize(std::min(order.size(), most));
  return order;
}

std::vector<Id> shortest_cycle(const GraphView& graph, const std::vector<Id>& nodes, const Csr& knot) {
  const auto cost = [&](Id vertex) {
    return graph.is_crossing(nodes[vertex]) ? Length{1} << 32U : Length{1};
  };
  const auto weights = boost::make_function_property_map<Csr::edge_descriptor, Length>(
      [&](Csr::edge_descriptor edge) { return cost(boost::target(edge, knot)); });

  std::vector<Id> best;
  Length best_length = std::numeric_limits<Length>::max();
  std::vector<Length> distance(nodes.size());
  std::vector<Id> parent(nodes.size());
  for (const Id start : starting_points(graph, nodes, knot)) {
    boost::dijkstra_shortest_paths_no_color_map(knot, start, by_vertex(parent), by_vertex(distance), weights,
                                                boost::get(boost::vertex_index, knot), std::less<>(),
                                                std::plus<>(), std::numeric_limits<Length>::max(), Length{0},
                                                boost::default_dijkstra_visitor());
    for (const auto edge : boost::make_iterator_range(boost::edges(knot))) {
      const Id last = boost::source(edge, knot);
      if (boost::target(edge, knot) != start || distance[last] >= best_length) continue;
      best_length = distance[last];
      best.assign(1, nodes[start]);
      for (Id vertex = last; vertex != start; vertex = parent[vertex]) best.push_back(nodes[vertex]);
    }
  }
  std::ranges::reverse(best);
  return best;
}

}  // namespace

std::vector<Knot> find_knots(const GraphView& graph, const std::vector<Id>& stuck) {
  std::vector<Id> position(graph.size, none);
  const Csr all = subgraph(graph, stuck, position);
  std::vector<Id> component(stuck.size());
  const Id components = boost::strong_components(all, by_vertex(component));

  // Tarjan's numbering is reverse topological, so falling order meets each component after those before it.
  std::vector<Id> vertices(stuck.size());
  std::ranges::copy(ids(count(stuck)), vertices.begin());
  std::ranges::stable_sort(vertices, std::greater<>(), [&](Id vertex) { return component[vertex]; });

  std::vector<Knot> knots;
  std::vector<bool> behind(components);
  std::vector<Id> nodes;
  for (auto first = vertices.begin(); first != vertices.end();) {
    const Id current = component[*first];
    const auto last =
        std::find_if(first, vertices.end(), [&](Id vertex) { return component[vertex] != current; });
    const bool is_knot = last - first > 1;
    if (is_knot) knots.push_back({.cycle = {}, .first = !behind[current]});
    nodes.clear();
    for (; first != last; ++first) {
      nodes.push_back(stuck[*first]);
      if (!is_knot && !behind[current]) continue;
      for (const Id next : boost::make_iterator_range(boost::adjacent_vertices(*first, all))) {
        behind[component[next]] = true;
      }
    }
    if (is_knot && knots.back().first) {
      knots.back().cycle = shortest_cycle(graph, nodes, subgraph(graph, nodes, position));
    }
  }
  return knots;
}

std::vector<Knot> find_knots(const Graph& graph, const std::vector<Id>& stuck) {
  return find_knots(GraphView{graph.size(), std::bind_front(&Graph::successors, &graph),
                              std::bind_front(&Graph::is_crossing, &graph)},
                    stuck);
}

}  // namespace pipevet
