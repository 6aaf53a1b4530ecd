#pragma once

#include <array>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "schedules/base/finding.h"
#include "sim/cost/cost_entries.h"
#include "sim/cost/costs.h"

namespace pipevet {

/// Fixed costs, as `--cost` gives them: `F=2,B=4,p2p=0.5`, with `F@0=3` or `B@last=6` for one stage,
/// `attn.F=4,dispatch=6` for the nodes of a layer, and `mb@3=1.5` for a microbatch that takes longer.
class CostTable final : public Costs {
 public:
  /// Throws InvalidInput for a text that it cannot read, a stage that is not among `stages`, or a B that is
  /// less than the I or the W given with it.
  CostTable(std::string_view text, Id stages) : CostTable(text, stages, {}) {}

  double step(const Program& program, Id step) const override;
  double transfer(const Program& program, const Transfer& transfer) const override;
  double collective(const Program& program, const Meeting& meeting) const override;
  bool differ_by_microbatch() const override { return !factors_.empty(); }

  /// Of a whole pass, or of a reduce_grad, unshard or reshard. That of FB is negative unless it is given.
  double of_stage(Op op, Id stage) const { return price(by_stage_[stage], op); }
  /// How many times as long as usual the passes of a microbatch take.
  double factor_of(Id mb) const {
    const auto found = factors_.find(mb);
    return found == factors_.end() ? 1 : found->second;
  }
  double latency() const { return price(general_, Op::p2p); }
  bool differs_by_stage() const { return has_stages_; }
  /// Whether the text says how many stages the costs are for.
  bool counts_stages() const { return counts_stages_; }
  /// For stages that hold this share of the layers. Messages and the nodes of a layer cost the same.
  void scale_stages(double share);

  /// The costs that these programs use, defaults included.
  std::string describe(const std::vector<const Program*>& programs) const;
  /// The `ignored-input` warnings for given costs from which no step of these programs takes its time.
  std::vector<Finding> unused(const std::vector<const Program*>& programs) const;

 private:
  /// Makes NaN of each cost whose name is `probed`, such as `F`, or `F@` for those of single stages.
  /// The steps whose time is then NaN are the ones that use it.
  CostTable(std::string_view text, Id stages, std::string_view probed);

  std::set<CostKey> unused_keys(const std::vector<const Program*>& programs) const;
  void strike_used(const Program& program, std::string_view probed, std::set<CostKey>& keys) const;

  /// By Op, or for a node, by direction. One that follows from others at the time is negative.
  using Prices = std::array<double, static_cast<std::size_t>(Op::kernel) + 1>;

  static double price(const Prices& prices, Op op) { return prices.at(static_cast<std::size_t>(op)); }
  double usual_node_price(const Program& program, LayerNode node) const;
  double node_price(const Program& program, LayerNode node) const;

  std::string text_;
  Prices general_{};
  std::vector<Prices> by_stage_;
  std::array<Prices, LayerNode::shapes + 1> by_node_{};
  std::map<Id, double> factors_;
  bool has_collective_ = false;
  bool has_nodes_ = false;
  bool has_stages_ = false;
  bool counts_stages_ = false;
};

}  // namespace pipevet
