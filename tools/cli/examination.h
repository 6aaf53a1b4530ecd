#pragma once

#include <memory>

#include "sim/forecast.h"
#include "sim/search/search.h"
#include "sim/summary.h"
#include "tools/cli/options.h"

namespace pipevet::cli {

/// A subject and all that was found out about it. `check`, `sim`, `search` and the Python package answer from
/// this.
struct Examination {
  enum Aim : std::uint8_t { verdict, timing };

  /// Throws InvalidInput.
  Examination(Options given, std::shared_ptr<const Subject> examined, Aim asked);

  Options options;
  std::shared_ptr<const Subject> subject;
  Aim aim;
  Checks checks;
  Report report;
  std::optional<Summary> summary;  ///< If timing was asked for, and the program ends.
  // For a job on a GPU.
  std::unique_ptr<const JobCosts> costs;
  std::optional<Prediction> prediction;
  // For an order that was searched for.
  std::optional<search::Result> found;
};

/// Finds the order that the flags of `search` ask for.
Examination search_for(const Options& options, std::function<void(const search::Progress&)> on_progress = {});

}  // namespace pipevet::cli
