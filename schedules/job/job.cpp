#include "schedules/job/job.h"

#include <fmt/ranges.h>

#include <cmath>
#include <numeric>

#include "schedules/base/limits.h"

namespace pipevet {
namespace {

/// Tokens of the replica that gets the most sequences. Trainers even out sequences of known lengths.
double replica_tokens(const Job& job) {
  if (!job.batch.lengths.empty())
    return std::max<double>(job.step_tokens().total / job.mesh.dp, job.batch.seq);
  return std::ceil(1.0 * job.batch.global / job.mesh.dp) * job.batch.seq;
}

}  // namespace

std::string_view Precision::name() const {
  if (fp8) return is_mxfp8() ? "mxfp8" : "fp8";
  if (value == 4) return "fp32";
  return fp16 ? "fp16" : "bf16";
}

/// A sequence that is longer than the budget is a microbatch by itself.
double Job::microbatch_tokens() const {
  if (batch.token_budget == 0) return 1.0 * batch.micro * batch.seq;
  return std::clamp<double>(batch.token_budget, batch.seq, replica_tokens(*this));
}

/// Trainers that pack sequences make whole groups of microbatches for an interleaved schedule.
Id Job::microbatches() const {
  if (batch.token_budget == 0) {
    return static_cast<Id>(batch.global / (std::uint64_t{batch.micro} * mesh.dp) / batch.rounds);
  }
  const double group = vp() > 1 ? schedule.microbatch_group.value_or(pp) : 1;
  const double groups = std::ceil(replica_tokens(*this) / microbatch_tokens() / group);
  return static_cast<Id>(std::min<double>(groups * group, limits::job_size.most));
}

Tokens Job::step_tokens() const {
  if (!batch.lengths.empty()) return std::reduce(batch.lengths.begin(), batch.lengths.end());
  const double total = 1.0 * batch.global * batch.seq;
  return {total, total * batch.seq};
}

std::string Recompute::names() const {
  return fmt::to_string(
      fmt::join(modules | std::views::transform([](Module m) { return module_names.at(m); }), " "));
}

double Job::padded_vocab() const {
  const double multiple = 1.0 * shape.vocab_multiple * mesh.tp;
  return std::ceil(shape.vocab / multiple) * multiple;
}

std::string_view Job::sharding_name() const {
  constexpr auto names = std::to_array<std::string_view>({"none", "optimizer", "gradients", "weights"});
  return names.at(static_cast<std::size_t>(sharding));
}

std::string_view Job::schedule_name() const {
  if (!schedule.family.empty()) return schedule.family;
  if (schedule.combined) return "combined";
  return vp() > 1 ? "interleaved" : "1f1b";
}

}  // namespace pipevet
