#pragma once

#include <map>
#include <string>
#include <string_view>

#include "schedules/ir/layer_node.h"

namespace pipevet {

/// What an entry of `--cost` gives a time to.
struct CostKey {
  std::string name;  ///< A kind of step or of node, such as `F` or `attn.B`.
  Id stage = none;   ///< The stage after the `@`, or `none` for all stages.

  auto operator<=>(const CostKey&) const = default;
};

std::string to_string(const CostKey& key);

/// The text of `--cost`, sorted by what each entry is for. A later entry replaces an earlier one.
class CostEntries {
 public:
  /// Times by kind of step, or for a node by direction.
  using Given = std::map<Op, double>;

  /// Throws InvalidInput for a text that it cannot read. The entries whose name is `probed`, with an `@`
  /// after it for those of single stages, get the time NaN.
  CostEntries(std::string_view text, Id stages, std::string_view probed = {});

  std::map<CostKey, double> all;
  std::map<Id, Given> by_stage;  ///< The costs of steps. Those for all stages are under `none`.
  std::map<LayerNode::Kind, Given> by_node;
  std::map<LayerNode::Kind, double>
      undirected;                      ///< A node's cost in each direction that has none of its own.
  std::map<Id, double> by_microbatch;  ///< The factors of `mb@K`.
  bool counts_stages = false;          ///< Whether there is a `stages=N`.

 private:
  void read(std::string_view probed);
  void read_microbatch(std::string_view number, double factor);
  void read_node(std::string_view key, double cost);
  Id stage(std::string_view text) const;
  [[noreturn]] void refuse(std::string_view cause) const;

  Id stages_;
  std::string_view entry_;
};

}  // namespace pipevet
