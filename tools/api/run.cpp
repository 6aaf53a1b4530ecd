#include "tools/api/run.h"

#include <fmt/core.h>

#include <array>
#include <cmath>

#include "exec/nccl/environment.h"
#include "schedules/base/text.h"
#include "schedules/layers/mesh.h"
#include "traces/hangs/explain.h"
#include "traces/hangs/programs.h"

namespace pipevet::app {
namespace {

exec::ProcessInfo this_process() { return exec::launched_process().value_or(exec::ProcessInfo()); }

exec::Settings settings_of(const RunOptions& options, const Runtime& runtime) {
  using exec::Dtype;
  exec::Settings settings = options.settings;
  const bool on_gpus = settings.backend == exec::BackendKind::nccl;
  settings.dtype = options.dtype.value_or(on_gpus ? Dtype::f32 : Dtype::f64);
  if (settings.dtype == (on_gpus ? Dtype::f64 : Dtype::bf16)) {
    throw InvalidInput(on_gpus ? "--backend nccl takes --dtype f32 or bf16"
                               : "--backend cpu and mpi take --dtype f64 or f32");
  }
  if (settings.nproc > 0 && !on_gpus) {
    throw InvalidInput("--nproc starts the ranks of --backend nccl, in place of a launcher");
  }
  if (runtime.buffered || runtime.ordered_launch || runtime.cold_start) {
    throw InvalidInput("of the runtime's modifiers, a run can only be `blocking`");
  }
  if (const double seconds = settings.timeout.count(); std::isnan(seconds) || seconds <= 0 || seconds > 1e6) {
    throw InvalidInput("--timeout takes seconds, above 0 and up to 1000000");
  }
  return settings;
}

/// Warns of the environment variables that a run on GPUs overrides.
void warn_of_environment(const exec::Settings& settings, Findings& findings) {
  if (settings.backend != exec::BackendKind::nccl) return;
  if (settings.nproc > 0 && this_process().processes > 1) {
    findings.add(
        ignored("the environment's " + exec::launcher_variables(), "--nproc starts the ranks on this host"));
  }
  for (const auto& [variable, value] : exec::forced_variables) {
    const std::string_view inherited = environment(variable);
    if (inherited.empty() || inherited == value) continue;
    findings.add(ignored(fmt::format("the environment's {}={}", variable, inherited),
                         fmt::format("it would change the runtime; the run uses {}", value)));
  }
}

/// A program with no passes has no model to train.
Work work_for(const Program& program, std::optional<Work> asked) {
  if (program.ideal) {
    throw InvalidInput("an ideal program has no communication to run; leave out --lowering ideal");
  }
  if (program.passes.empty() && asked == Work::train) {
    throw InvalidInput("a program with no passes runs only as a replay", program.file);
  }
  return asked.value_or(program.passes.empty() ? Work::replay : Work::train);
}

/// Adds to the finding of a hang what `diagnose` would say of it.
void add_cause(const Analysis& analysis, const exec::Outcome& outcome, Finding& hang) {
  const hangs::Explanation explanation = hangs::explain_hang(hangs::observe_run(analysis, outcome.spans));
  for (const Finding& cause : explanation.findings.listed()) {
    if (cause.severity != Severity::error) continue;
    hang.details.push_back(cause.message);
    for (const std::string& line : cause.details) hang.details.push_back("  " + line);
  }
}

/// Runs the verified program, and adds what went wrong to the result's findings. Without costs, it trains.
void execute(RunResult& result, const Program& verified, exec::Settings settings,
             const std::optional<std::string>& replay_costs) {
  result.execution = std::make_unique<Execution>();
  Execution& execution = *result.execution;
  execution.dtype = settings.dtype;
  if (replay_costs) settings.replay = &execution.replayed.emplace(*replay_costs, verified.stages);
  const Costs no_costs;
  const Analysis& simulated =
      execution.simulated.emplace(verified.folded ? execution.unfolded.emplace(unfold(verified)) : verified,
                                  result.checks.runtime, replay_costs ? *settings.replay : no_costs);

  exec::Runner& runner = execution.runner.emplace(simulated, std::move(settings));
  std::optional<exec::Outcome> outcome = runner.run();
  result.leads = outcome.has_value();
  if (!outcome) return;
  execution.outcome = std::move(*outcome);
  std::optional<Finding> finding = exec::finding_of(execution.outcome, execution.dtype);
  if (!finding) return;
  if (execution.outcome.cause == exec::Termination::hung) {
    execution.stuck = exec::stuck_steps(runner.lane_map(), execution.outcome);
    add_cause(simulated, execution.outcome, *finding);
  }
  result.report.findings.add(std::move(*finding));
}

}  // namespace

std::optional<double> Execution::simulated_seconds() const {
  if (!replayed || !simulated || !simulated->timeline.complete) return std::nullopt;
  return simulated->timeline.makespan / 1000;
}

std::optional<Analysis> Execution::measured() const {
  std::optional<Analysis> analysis = simulated;
  if (analysis) analysis->timeline = exec::measured_timeline(*analysis, outcome);
  return analysis && analysis->timeline.makespan > 0 ? std::move(analysis) : std::nullopt;
}

RunResult run(const RunRequest& request) {
  const Input& input = *request.check.input;
  const RunOptions& options = request.options;
  require_schedule(input);
  const Work work = input.built.program ? work_for(*input.built.program, options.work) : Work::train;

  CheckRequest asked = request.check;
  const bool ignores_costs = work == Work::train && asked.costs;
  if (ignores_costs) asked.costs.reset();
  if (work == Work::replay || request.draws) asked.costs = asked.costs.value_or("");
  RunResult result{check(asked)};
  if (ignores_costs) result.report.findings.add(ignored("--cost", "only --work replay takes time from it"));

  exec::Settings settings = settings_of(options, result.checks.runtime);
  if (result.report.analysis && (result.verdict() == Verdict::ok || options.force)) {
    warn_of_environment(settings, result.report.findings);
    execute(result, result.report.analysis->given, std::move(settings),
            work == Work::replay ? asked.costs : std::nullopt);
  } else {
    result.leads =
        settings.backend == exec::BackendKind::cpu || settings.nproc > 0 || this_process().process == 0;
  }
  return result;
}

std::string_view name(exec::Dtype dtype) {
  constexpr std::array<std::string_view, 3> names{"f64", "f32", "bf16"};
  return names.at(static_cast<std::size_t>(dtype));
}

}  // namespace pipevet::app
