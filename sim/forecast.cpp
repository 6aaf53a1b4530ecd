#include "sim/forecast.h"

#include <fmt/core.h>

#include <algorithm>

#include "schedules/base/text.h"
#include "schedules/job/schedule.h"
#include "schedules/layers/kinds/kinds.h"

namespace pipevet {
namespace {

void check_capacity(const Prediction& prediction, const Job& job, const Gpu& gpu, Findings& findings) {
  const double peak = prediction.peak_gib();
  if (peak <= gpu.usable_gib()) return;
  std::vector<std::string> kinds;
  for (const auto& [kind, bytes] : prediction.peaks[prediction.fullest()].by_kind()) {
    kinds.push_back(fmt::format("{} {:.1f}", kind, bytes / gib));
  }
  const Id rank = prediction.fullest() * job.mesh.width();
  const bool surely = peak / (1 + prediction.band.peak_gib) > gpu.memory_gib;
  Finding finding{.rule = Rule::out_of_memory,
                  .severity = surely ? Severity::error : Severity::warning,
                  .message = fmt::format(
                      "rank {} needs {:.1f} GiB, and {} has {:g}{}", rank, peak, gpu.name, gpu.memory_gib,
                      surely ? "" : "; beside CUDA, NCCL and fragmentation it may well not fit"),
                  .details = {enumerate(kinds, "and")},
                  .hint = "`pipevet plan` finds layouts that fit",
                  .rank = rank};
  if (!surely && peak > gpu.memory_gib) finding.rule = Rule::undecided;
  if (!job.memory_savers.empty()) {
    finding.rule = Rule::undecided;
    finding.severity = Severity::warning;
    finding.message +=
        fmt::format("; it may need less with {}, which is not modelled", enumerate(job.memory_savers, "and"));
  }
  findings.add(std::move(finding));
}

/// What the job asks of its GPU that the GPU's figures cannot answer.
void check_hardware(const Job& job, const Gpu& gpu, Findings& findings) {
  if (job.precision.is_mxfp8() && gpu.compute_capability > 0 && gpu.compute_capability < 10) {
    findings.add({.message = fmt::format("MXFP8 needs a Blackwell GPU, and {} is older", gpu.name),
                  .hint = "the fp8 recipes blockwise, tensorwise and delayed run on Hopper"});
  }
  if (!job.shape.is_known()) findings.add(unpriced(job));
}

/// The whole weights and gradients that FSDP holds of a rank's stages, where it keeps them between passes.
class UnshardedStages {
 public:
  UnshardedStages(const Program& program, const JobCosts& costs) : program_(program), costs_(costs) {}

  /// A pass gathers its stage itself, if no `unshard` has.
  void follow(Id step, Memory& held) {
    const auto [op, stream, hook, guarded, arg] = program_.steps[step];
    if (op == Op::unshard || op == Op::reshard)
      hold(&Memory::weights, gathered_, arg, op == Op::unshard, held);
    if (op == Op::reduce_grad) hold(&Memory::gradients, unreduced_, arg, false, held);
    const LayerNode node = program_.node_of(step);
    if (op != Op::kernel || node.pass == none) return;
    const Id stage = program_.passes[node.pass].stage;
    hold(&Memory::weights, gathered_, stage, true, held);
    if (node.direction == Op::B || node.direction == Op::W)
      hold(&Memory::gradients, unreduced_, stage, true, held);
  }

  /// FSDP has let go of everything by the optimizer's step.
  void release_all(Memory& held) {
    while (!gathered_.empty()) hold(&Memory::weights, gathered_, *gathered_.begin(), false, held);
  }

 private:
  void hold(double Memory::* kind, std::set<Id>& stages, Id stage, bool holds, Memory& held) {
    if (holds ? stages.insert(stage).second : stages.erase(stage) > 0) {
      held.*kind += (holds ? 1 : -1) * costs_.unsharded(stage).*kind;
    }
  }

  const Program& program_;
  const JobCosts& costs_;
  std::set<Id> gathered_;
  std::set<Id> unreduced_;
};

void track_replica(const Analysis& analysis, const JobCosts& costs, Id rank, Id replica,
                   const MemoryVisit& visit) {
  const Program& program = analysis.program;
  Memory held = costs.resident(rank / program.width);
  visit(0, held);
  UnshardedStages unsharded(program, costs);
  for (const Id step : program.ranks[rank].steps) {
    if (costs.keeps_stages_unsharded()) unsharded.follow(step, held);
    const LayerNode node = program.node_of(step);
    if (program.steps[step].op != Op::kernel || !node.computes() || node.kind == LayerNode::entry) continue;
    const Span span = analysis.timeline.spans[step];
    if (!span.ended()) return;
    if (node.kind == LayerNode::optimizer) {
      unsharded.release_all(held);
      held.workspace += costs.optimizer_scratch(rank / program.width);
      return visit(span.start, held);
    }
    const LayerCost::Node& price = costs.fullest_node(program, node, replica);
    if (node.direction == Op::F) held.activations += price.saved;
    Memory busy = held;
    if (is_backward(node.direction)) busy.workspace += price.scratch;
    visit(span.start, busy);
    if (node.direction == Op::F) continue;
    // A delayed weight gradient keeps what its node saved.
    if (node.direction != Op::I) held.activations = std::max(held.activations - price.saved, 0.0);
    visit(span.end, held);
  }
}

}  // namespace

Finding unpriced(const Job& job) {
  return {.rule = Rule::undecided,
          .severity = Severity::warning,
          .message = fmt::format("time and memory are not known, because pipevet cannot price {}",
                                 job.shape.extras.unknown)};
}

void track_memory(const Analysis& analysis, const JobCosts& costs, Id rank, const MemoryVisit& visit) {
  const auto peak_in = [&](Id replica) {
    double peak = 0;
    track_replica(analysis, costs, rank, replica,
                  [&](double /*time*/, const Memory& memory) { peak = std::max(peak, memory.total()); });
    return peak;
  };
  Id fullest = 0;
  if (costs.fullest_replicas() > 1) {
    std::vector<double> peaks;
    std::ranges::transform(ids(costs.fullest_replicas()), std::back_inserter(peaks), peak_in);
    fullest = static_cast<Id>(std::ranges::max_element(peaks) - peaks.begin());
  }
  track_replica(analysis, costs, rank, fullest, visit);
}

Id Prediction::fullest() const {
  return static_cast<Id>(std::ranges::max_element(peaks, {}, &Memory::total) - peaks.begin());
}

Prediction predict(const Report& report, const JobCosts& costs, const Gpu& gpu) {
  const Analysis& analysis = *report.analysis;
  const Job& job = costs.model_cost().job();
  const double seconds =
      (analysis.timeline.makespan + report.extension.added_time()) / 1e3 * job.batch.rounds;
  const Tokens tokens = job.step_tokens();
  const double flops = kinds::flops_per_token(job.shape, tokens.usual_length()) * tokens.total;
  Prediction prediction{seconds, flops / seconds / job.gpus / 1e12, {}};
  for (const Id rank : analysis.program.pipeline_ranks()) {
    Memory& peak = prediction.peaks.emplace_back();
    track_memory(analysis, costs, rank, [&](double /*time*/, const Memory& memory) {
      if (memory.total() > peak.total()) peak = memory;
    });
  }
  prediction.band =
      error_band_of(costs, gpu, std::ranges::min(prediction.peaks, {}, &Memory::total).total() / gib);
  return prediction;
}

Forecast::Forecast(const BuiltProgram& schedule, const Job& job, const Gpu& gpu, const Checks& checks)
    : costs(schedule.program && job.shape.is_known() ? std::make_unique<const JobCosts>(job, gpu) : nullptr),
      report(costs ? verify(schedule, checks, *costs) : verify(schedule, checks)) {
  check_hardware(job, gpu, report.findings);
  if (!costs || !report.analysis || !report.analysis->timeline.complete) return;
  prediction = predict(report, *costs, gpu);
  check_capacity(*prediction, job, gpu, report.findings);
}

BuiltProgram timed_schedule_of(const Job& job, bool shortens) {
  return schedule_of(job, {.optimizer_step = true, .shortens = shortens});
}

}  // namespace pipevet
