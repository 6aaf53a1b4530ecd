// Finds the most probable figures by Gauss-Newton steps, in which figures and times are logarithms.

#include "sim/calibration.h"

#include <fmt/core.h>

#include <Eigen/Cholesky>
#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "schedules/base/text.h"
#include "sim/forecast.h"
#include "sim/parallel.h"
#include "sim/steady/steady.h"

namespace pipevet {
namespace {

/// A figure that a run can correct.
struct Unknown {
  double Gpu::* figure = nullptr;
  double spread = 0;  ///< How much clusters and releases differ in it alone, as a fraction.
  double pace = 0;    ///< 1 if it follows the GPU's clock, and so goes with the others that do.
  double most = 1e6;
};

constexpr std::array unknowns{
    Unknown{&Gpu::matmul_efficiency, 0.05, 1, 1},
    Unknown{&Gpu::fp8_efficiency, 0.05, 1, 1},
    Unknown{&Gpu::attention_efficiency, 0.05, 1, 1},
    Unknown{&Gpu::memory_efficiency, 0.05, 1, 1},
    Unknown{&Gpu::launch_us, 0.3},
    Unknown{&Gpu::nvlink_gb_s, 0.15},
    Unknown{&Gpu::network_gb_s, 0.25},
};
/// How much the clocks of GPUs differ from cluster to cluster.
constexpr double pace_spread = 0.04;
/// The part of a run's error that is its own, and says nothing of any other run.
constexpr double run_noise = 0.04;
/// No figure moves by more than about thirty times.
constexpr double largest_shift = 3.4;
constexpr double nudge = 0.05;
constexpr Id most_rounds = 8;
/// A figure that would move by less than this is left as it is.
constexpr double least_change = 0.005;

Eigen::MatrixXd covariance_of_unknowns() {
  Eigen::VectorXd own(count(unknowns));
  Eigen::VectorXd shared(count(unknowns));
  for (const Id i : ids(count(unknowns))) {
    own[i] = unknowns.at(i).spread * unknowns.at(i).spread;
    shared[i] = unknowns.at(i).pace * pace_spread;
  }
  return Eigen::MatrixXd(own.asDiagonal()) + (shared * shared.transpose());
}

Gpu shifted(Gpu gpu, const Eigen::VectorXd& shifts) {
  for (const Id i : ids(count(unknowns))) gpu.*unknowns.at(i).figure *= std::exp(shifts[i]);
  return gpu;
}

/// The measured runs, each with its program, to be timed on any GPU.
class RunTimer {
 public:
  explicit RunTimer(std::span<const MeasuredRun> runs) : runs_(runs) {
    for (const auto& [name, job, step_s] : runs) {
      if (!job.shape.is_known()) throw InvalidInput(unpriced(job).message, name);
      BuiltProgram built = timed_schedule_of(job, true);
      if (!built.program) {
        throw InvalidInput("this job cannot have run: " + built.findings.front().message, name);
      }
      programs_.push_back(std::move(built));
    }
  }

  /// The logarithm of each run's predicted time over its measured one: a column for each of the GPUs.
  Eigen::MatrixXd errors(const std::vector<Gpu>& gpus) const {
    Eigen::MatrixXd found(count(runs_), count(gpus));
    for_each_in_parallel(count(runs_) * count(gpus), 0, [&](Id i) {
      const auto& [name, job, step_s] = runs_[i / gpus.size()];
      const Report report =
          steady::timed(programs_[i / gpus.size()], Runtime(), JobCosts(job, gpus[i % gpus.size()]));
      const Timeline& timeline = report.analysis->timeline;
      if (!timeline.complete) throw InvalidInput("this job cannot have run: it hangs", name);
      found(i / count(gpus), i % count(gpus)) =
          std::log((timeline.makespan + report.extension.added_time()) / 1e3 * job.batch.rounds / step_s);
    });
    return found;
  }

 private:
  std::span<const MeasuredRun> runs_;
  std::vector<BuiltProgram> programs_;
};

/// The shifts that are most probable, if times follow the figures as they do near `shifts`.
Eigen::VectorXd improved(const Gpu& gpu, const RunTimer& timer, const Eigen::VectorXd& shifts) {
  const Id size = count(unknowns);
  std::vector<Gpu> gpus{shifted(gpu, shifts)};
  for (const Id i : ids(size))
    gpus.push_back(shifted(gpu, shifts + (nudge * Eigen::VectorXd::Unit(size, i))));
  const Eigen::MatrixXd errors = timer.errors(gpus);
  const Eigen::MatrixXd slopes = (errors.rightCols(size).colwise() - errors.col(0)) / nudge;
  const Eigen::VectorXd unexplained = (slopes * shifts) - errors.col(0);
  Eigen::MatrixXd gains = covariance_of_unknowns() * slopes.transpose();
  // Runs that lie further off than the spreads allow for show that this cluster is an unusual one.
  const double expected =
      (slopes * gains).trace() + (run_noise * run_noise * static_cast<double>(slopes.rows()));
  gains *= std::max(unexplained.squaredNorm() / expected, 1.0);
  Eigen::MatrixXd doubt = slopes * gains;
  doubt.diagonal().array() += run_noise * run_noise;
  Eigen::VectorXd next = gains * doubt.llt().solve(unexplained);
  for (const Id i : ids(size)) {
    const double now = gpu.*unknowns.at(i).figure;
    next[i] =
        std::clamp(next[i], -largest_shift, std::min(std::log(unknowns.at(i).most / now), largest_shift));
  }
  return next;
}

double to_three_digits(double value) {
  return parse_number<double>(fmt::format("{:.3g}", value)).value_or(value);
}

}  // namespace

Calibration calibrate(const Gpu& gpu, std::span<const MeasuredRun> runs) {
  const RunTimer timer(runs);
  const Eigen::MatrixXd at_first = timer.errors({gpu}).array().exp();
  for (const Id i : ids(count(runs))) {
    if (at_first(i, 0) >= 0.1 && at_first(i, 0) <= 4) continue;
    throw InvalidInput(
        fmt::format("its step is given as {:.4g} s, and is predicted to take {:.4g} s on {}; no calibration "
                    "explains that, so check the GPU, and that the time is in seconds",
                    runs[i].step_s, runs[i].step_s * at_first(i, 0), gpu.name),
        runs[i].name);
  }
  Eigen::VectorXd shifts = Eigen::VectorXd::Zero(count(unknowns));
  for (Id round = 0; round < most_rounds; ++round) {
    const Eigen::VectorXd before = std::exchange(shifts, improved(gpu, timer, shifts));
    if ((shifts - before).cwiseAbs().maxCoeff() < 2 * nudge) break;
  }

  Calibration result{gpu};
  const Gpu best = shifted(gpu, shifts);
  for (const Id i : ids(count(unknowns))) {
    const auto figure = unknowns.at(i).figure;
    const bool is_unused = figure == &Gpu::fp8_efficiency && gpu.fp8_tflops == 0;
    if (is_unused || std::abs(shifts[i]) < least_change) continue;
    result.gpu.*figure = to_three_digits(best.*figure);
    result.changes.push_back({key_of(figure), gpu.*figure, result.gpu.*figure});
  }
  const Eigen::MatrixXd ratios = timer.errors({result.gpu}).array().exp();
  for (const Id i : ids(count(runs))) {
    const double measured = runs[i].step_s;
    result.fits.push_back({runs[i].name, measured, measured * at_first(i, 0), measured * ratios(i, 0)});
  }
  return result;
}

std::vector<Finding> unexplained_runs(const Calibration& calibration) {
  std::vector<Finding> warnings;
  for (const auto& [name, measured, before, after] : calibration.fits) {
    const double error = (after / measured) - 1;
    if (std::abs(error) <= 0.1) continue;
    warnings.push_back(
        {.severity = Severity::warning,
         .message =
             fmt::format("the calibrated GPU does not explain {}, whose prediction is still {:+.0f}% off",
                         name, 100 * error),
         .hint = "the runs may be from different clusters, or have a setting that is not modelled"});
  }
  return warnings;
}

}  // namespace pipevet
