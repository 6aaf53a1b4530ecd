#include "tools/api/check.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "schedules/base/text.h"
#include "schedules/families/catalog.h"
#include "sim/cost/cost_table.h"

namespace pipevet::app {

Checks checks_for(const CheckOptions& options, const Input& input, std::vector<Finding>& warnings) {
  const std::optional<Program>& program = input.built.program;
  Checks checks;
  if (options.runtime) {
    checks.runtime = *options.runtime;
  } else if (program && !program->capture.runtime.empty()) {
    checks.runtime = parse_runtime(program->capture.runtime);
  }
  const Releases releases = program ? program->releases : input.request.releases;
  checks.runtime = runtime_on(releases.torch, checks.runtime);
  if (input.kind == InputKind::block) {
    if (options.runtime) warnings.push_back(ignored("--runtime", "a block alone has no schedule to run"));
    if (!options.assertions.empty()) {
      throw InvalidInput("--assert is for a schedule; to put this block in one, give it as --block",
                         input.blocks.front().file);
    }
  }
  if (program && program->ideal && !program->has_layers() && input.built.lowering_error.empty()) {
    constexpr std::string_view why = "the ideal lowering has no communication for it to run";
    if (options.runtime) warnings.push_back(ignored("--runtime", why));
    if (input.request.releases.torch != nullptr) warnings.push_back(ignored("--torch", why));
  }
  for (const std::string& text : options.assertions) {
    checks.assertions.push_back(parse_expression(text, !input.request.model.blocks.empty()));
  }
  return checks;
}

std::optional<std::string> read_costs(const std::vector<std::string>& lists_or_paths, Files& files) {
  if (lists_or_paths.empty()) return std::nullopt;
  std::vector<std::string> entries;
  for (const std::string& given : lists_or_paths) {
    if (!files.exists(given)) {
      entries.push_back(given);
      continue;
    }
    const std::string text = plain_text(files.read(given));
    for (const std::string_view line : split(text, '\n'))
      entries.emplace_back(line.substr(0, line.find('#')));
  }
  return fmt::to_string(fmt::join(entries, ","));
}

CheckResult check(const CheckRequest& request) {
  const Input& input = *request.input;
  std::vector<Finding> warnings;
  CheckResult result{request.input, checks_for(request.checks, input, warnings)};
  const Gpu* gpu = input.job && input.job->gpu ? &*input.job->gpu : nullptr;
  if (gpu == nullptr) result.costs = request.costs;
  if (input.job && gpu != nullptr) {
    Forecast forecast(input.built, input.job->job, *gpu, result.checks);
    result.report = std::move(forecast.report);
    result.job_costs = std::move(forecast.costs);
    result.prediction = std::move(forecast.prediction);
  } else if (request.costs && input.built.program) {
    const CostTable costs(*request.costs, input.built.program->stages);
    result.report = verify_and_time(input.built, result.checks, costs);
  } else if (input.built.shortening && input.built.program) {
    // States are compared at two moments, so time must pass.
    result.report = verify(input.built, result.checks, CostTable("", input.built.program->stages));
  } else {
    result.report = verify(input.built, result.checks);
  }
  for (const Finding& finding : input.built.loader_findings) {
    // Beside a fault, what some release would say of the spelling is a distraction.
    if (!request.respells && (finding.severity == Severity::error || result.verdict() == Verdict::ok))
      warnings.push_back(finding);
  }
  for (Finding& warning : warnings) result.report.findings.add(std::move(warning));
  return result;
}

SimResult simulate(CheckRequest request) {
  require_schedule(*request.input);
  const auto& job = request.input->job;
  if (job && job->gpu.has_value() == request.costs.has_value()) {
    throw InvalidInput(
        fmt::format("to time a job, give either --gpu ({}) or --cost", enumerate(gpu_names(), "or")));
  }
  request.costs = request.costs.value_or("");
  SimResult result{check(request)};
  // A job that is timed on a GPU, and has no price, has no times either.
  if (!job || !job->gpu || result.job_costs) result.summary = summary_of(result.report);
  return result;
}

ExportResult export_input(CheckRequest request, ExportFormat format, Output& out) {
  const BuiltProgram& built = request.input->built;
  require_schedule(*request.input);
  request.respells = true;
  ExportResult result{check(request), write_schedule(built, format, out)};
  if (result.written && format == ExportFormat::comms_csv && built.program &&
      built.program->releases.torch == nullptr) {
    const auto refuses = [&](const TorchRelease& release) {
      return release.explicit_waits != built.cells.has_value();
    };
    result.report.findings.add({.severity = Severity::warning,
                                .message = torch_releases_where(refuses) +
                                           " cannot load these rows, because releases differ in their waits",
                                .hint = "--torch VERSION writes them for one release"});
  }
  return result;
}

SweepResult sweep(const SweepRequest& request) {
  const InputRequest& given = request.input;
  if (given.file || !given.model.blocks.empty() || given.has_job_options()) {
    throw InvalidInput("only a built-in schedule takes a range, and only without a block");
  }
  if (given.unroll && std::ranges::any_of(request.ranges, &Range::is_open)) {
    throw InvalidInput("a range with no end cannot be unrolled");
  }
  std::vector<Finding> warnings = check_options(given, InputKind::built_in);
  const Sweep cases{family_request(given, warnings), request.ranges,
                    given.lowering.value_or(Lowering::torch)};
  const auto case_of = [&](const Request& sizes) {
    return Input{.request = given, .built = build_schedule(sizes, cases.lowering)};
  };

  SweepResult result{request, checks_for(request.checks, case_of(cases.base), warnings), {}};
  result.report = verify(cases, result.checks);
  for (Finding& warning : warnings) result.report.findings.add(std::move(warning));
  result.drawn_case = result.report.example.value_or(cases.base);
  if (request.draws)
    result.drawn = check({std::make_shared<Input>(case_of(result.drawn_case)), request.checks, ""});
  return result;
}

}  // namespace pipevet::app
