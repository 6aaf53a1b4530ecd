#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "sim/cost/costs.h"

namespace pipevet {

/// Fixed costs, as `--cost` gives them: `F=2,B=4,p2p=0.5`, with `F@0=3` or `B@last=6` for one stage.
class CostTable final : public Costs {
 public:
  /// Throws InvalidInput for a text that it cannot read, or a stage that is not among `stages`.
  CostTable(std::string_view text, Id stages);

  double step(const Program& program, Id step) const override;
  double transfer(const Program& program, const Transfer& transfer) const override;
  double collective(const Program& program, const Meeting& meeting) const override;

 private:
  /// By Op. An FB that was given no cost has a negative one.
  using Prices = std::array<double, static_cast<std::size_t>(Op::kernel) + 1>;

  static double price(const Prices& prices, Op op) { return prices.at(static_cast<std::size_t>(op)); }

  Prices general_{};
  std::vector<Prices> by_stage_;
};

}  // namespace pipevet
