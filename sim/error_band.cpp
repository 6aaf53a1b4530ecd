#include "sim/error_band.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace pipevet {
namespace {

// A job is bound by the host or by the network once that takes this share of its layers' time.
constexpr double host_share = 0.1;
constexpr double network_share = 0.2;
/// The error that each setting adds, of those that may change time and are not modelled. They are taken to be
/// independent.
constexpr double unmodelled_error = 0.05;
// The error in memory is a share of the peak, and the small buffers that no listing has.
constexpr double memory_error = 0.03;
constexpr double memory_error_gib = 0.1;

/// Milliseconds of one microbatch's way through the model, by what they are spent on.
struct TimeSpent {
  double compute = 0;  ///< With the host's delays.
  double host = 0;
  double traffic = 0;

  void add(const LayerCost& layer, bool combined) {
    double own = 0;
    double aside = 0;
    for (const Id kind : ids(count(layer.nodes))) {
      const LayerNode node{static_cast<LayerNode::Kind>(kind)};
      const LayerCost::Node& price = layer.nodes.at(kind);
      if (node.computes()) {
        own += layer.ms(node, combined) + layer.ms({node.kind, Op::B}, combined);
      } else {
        (combined && !LayerCost::holds_compute(node.kind) ? aside : traffic) += price.forward + price.input;
      }
    }
    compute += own;
    host += layer.host_ms;
    // A combined step has two chains of dependent work, which never hide all of one another.
    traffic += std::max(aside - (own / 2), 0.0);
  }
};

Bottleneck bottleneck_of(const JobCosts& costs) {
  const ModelCost& model = costs.model_cost();
  const Job& job = model.job();
  TimeSpent spent;
  for (const Stage& stage : costs.stages()) {
    for (const Id place : ids(count(stage.layers)))
      spent.add(model.layer(stage, place), job.schedule.combined);
  }
  // Every pipeline rank waits for the first stage's gradients.
  spent.traffic += model.sync(costs.stages(), 0, true).all * job.pp / job.microbatches();
  const double host = spent.host / host_share;
  const double network = spent.traffic / network_share;
  if (std::max(host, network) <= spent.compute + spent.traffic) return Bottleneck::gpu;
  return host > network ? Bottleneck::host : Bottleneck::network;
}

}  // namespace

std::string_view name(Bottleneck bottleneck) {
  constexpr auto names = std::to_array<std::string_view>({"gpu", "host", "network"});
  return names.at(static_cast<std::size_t>(bottleneck));
}

ErrorBand error_band_of(const JobCosts& costs, const Gpu& gpu, double least_peak_gib) {
  const Bottleneck bound_by = bottleneck_of(costs);
  const std::array errors{gpu.gpu_bound_error, gpu.host_bound_error, gpu.network_bound_error};
  const double unmodelled = unmodelled_error * std::sqrt(count(costs.model_cost().job().not_modelled));
  return {bound_by, std::min(std::hypot(errors.at(static_cast<std::size_t>(bound_by)), unmodelled), 0.9),
          memory_error + (memory_error_gib / std::max(least_peak_gib, 1.0))};
}

ErrorBand widest(const std::vector<ErrorBand>& bands) {
  if (bands.empty()) return {};
  ErrorBand band = std::ranges::max(bands, {}, &ErrorBand::step_s);
  band.peak_gib = std::ranges::max(bands, {}, &ErrorBand::peak_gib).peak_gib;
  return band;
}

}  // namespace pipevet
