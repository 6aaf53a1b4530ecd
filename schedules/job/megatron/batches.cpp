#include "schedules/job/megatron/batches.h"

#include <fmt/core.h>

#include <algorithm>

#include "schedules/base/limits.h"
#include "schedules/base/text.h"
#include "schedules/job/schedule.h"

namespace pipevet::megatron {
namespace {

constexpr std::string_view steps_name = "step_batch_size_schedule";

/// The sizes of a schedule such as `0:768 250B:1536`. The job stays at the last.
std::vector<Id> batch_steps_of(const Arguments& arguments) {
  std::vector<Id> sizes;
  std::string schedule = arguments.text(steps_name).value_or("");
  std::ranges::replace(schedule, ',', ' ');
  for (const std::string_view step : split(schedule, ' ')) {
    if (step.empty()) continue;
    sizes.push_back(parse_number<Id>(split(step, ':').back()).value_or(0));
    if (sizes.back() == 0 || sizes.back() > limits::job_size.most) {
      arguments.refuse(steps_name, fmt::format("{} takes THRESHOLD:SIZE pairs, not {}", flag_of(steps_name),
                                               quote(schedule)));
    }
  }
  return sizes;
}

/// A job whose sequences may be shorter than `seq` is priced as if none were.
void note_shorter_sequences(Job& job) {
  job.assumed.push_back(full_length_assumption(job));
  if (job.batch.token_budget < job.batch.seq) job.memory_savers.push_back(shorter_sequences(job));
}

/// Why the job would be refused with another batch, or nothing.
std::string fault_with_batch(Job job, Id micro, Id global) {
  const std::uint64_t least = std::uint64_t{micro} * job.mesh.dp;
  if (global % least != 0) {
    return fmt::format("Megatron needs a multiple of micro batch x dp = {}", least);
  }
  job.batch.micro = micro;
  job.batch.global = global;
  const std::vector<Finding> refusals = pipevet::refusals_of(job);
  return refusals.empty() ? "" : refusals.front().message;
}

}  // namespace

void read_batch(const Arguments& arguments, Job& job) {
  Batch& batch = job.batch;
  batch = {.seq = required(arguments, "seq_length", "sequence length; give --seq N"),
           .micro = required(arguments, "micro_batch_size")};
  const std::uint64_t sequences =
      std::uint64_t{batch.micro} * arguments.number("sequences_per_sample").value_or(1);
  limits::job_size.check(sequences);
  batch.micro = static_cast<Id>(sequences);
  batch.unit = arguments.number("sequences_per_batch_unit").value_or(1);
  const std::uint64_t least = sequences * job.mesh.dp;
  limits::job_size.check(least);
  const std::vector<Id> steps = batch_steps_of(arguments);
  batch.global =
      arguments.number("global_batch_size").value_or(steps.empty() ? static_cast<Id>(least) : steps.back());
  if (arguments.is_on("decrease_batch_size_if_needed") && batch.global > least) {
    batch.global -= static_cast<Id>(batch.global % least);
  }
  batch.variable_lengths = arguments.is_on("variable_seq_lengths");
  batch.per_token_loss = arguments.is_on("calculate_per_token_loss");
  batch.image_tokens = arguments.number("image_tokens").value_or(batch.image_tokens);
  const auto on_each_gpu = arguments.number("microbatch_tokens_per_gpu");
  batch.token_budget =
      on_each_gpu ? 1.0 * *on_each_gpu * job.mesh.cp : arguments.number("microbatch_tokens").value_or(0);
  if (arguments.is_on("shorter_sequences")) note_shorter_sequences(job);
}

std::optional<Finding> conflict_of_batches(const Arguments& arguments) {
  if (!arguments.flagged(steps_name) || !arguments.flagged("global_batch_size")) return std::nullopt;
  return arguments.refusal_at(
      {steps_name}, fmt::format("Megatron's {} needs --global-batch-size left out", flag_of(steps_name)));
}

std::vector<Finding> refusals_of_other_batches(const Arguments& arguments, const Job& job) {
  const Batch& batch = job.batch;
  const std::vector<Id> steps = batch_steps_of(arguments);
  const auto size = [&](std::string_view name) {
    const Id value = parse_number<Id>(arguments.flagged(name).value_or("")).value_or(0);
    return value == 0 ? std::nullopt : std::optional(value);
  };
  const Id micro = size("eval_micro_batch_size").value_or(batch.micro);
  // Beside a schedule of sizes, Megatron's own global batch is one microbatch, and evaluation takes that.
  const Id global =
      size("eval_global_batch_size").value_or(steps.empty() ? batch.global : batch.micro * job.mesh.dp);
  const bool has_others = !steps.empty() || micro != batch.micro || global != batch.global;
  if (!has_others || !pipevet::refusals_of(job).empty()) return {};

  std::vector<Finding> refusals;
  for (const Id step : std::set(steps.begin(), steps.end())) {
    const std::string fault = fault_with_batch(job, batch.micro, step);
    if (fault.empty() || arguments.is_on("decrease_batch_size_if_needed")) continue;
    refusals.push_back(
        arguments.refusal_at({steps_name}, fmt::format("at the batch of {}, {}", step, fault)));
  }
  const bool evaluates = arguments.flagged("eval_iters") != "0";
  const std::string fault = fault_with_batch(job, micro, global);
  if (!fault.empty() && (evaluates || global % (std::uint64_t{micro} * job.mesh.dp) != 0)) {
    refusals.push_back(
        arguments.refusal_at({"eval_global_batch_size", "eval_micro_batch_size", steps_name},
                             fmt::format("in evaluation, with a batch of {}, {}", global, fault),
                             fmt::format("it works with `--eval-global-batch-size {}`",
                                         std::uint64_t{job.microbatches()} * micro * job.mesh.dp)));
  }
  return refusals;
}

}  // namespace pipevet::megatron
