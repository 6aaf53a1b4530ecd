#include "tools/report/pages.h"

#include <fmt/ranges.h>

#include <filesystem>
#include <set>

#include "schedules/base/text.h"
#include "tools/report/job_text.h"

namespace pipevet::report {
namespace {

std::string title_of(const app::InputRequest& request) {
  if (request.file) {
    return request.file == "-" ? "standard input" : std::filesystem::path(*request.file).filename().string();
  }
  std::vector<std::string> parts;
  if (request.schedule) parts.push_back(*request.schedule);
  for (const auto& [name, size] :
       {std::pair{"pp", request.pp}, {"vp", request.vp}, {"microbatches", request.microbatches}}) {
    if (size) parts.push_back(fmt::format("{} {}", name, *size));
  }
  return parts.empty() ? "Megatron job" : fmt::to_string(fmt::join(parts, ", "));
}

Page blank_page(std::string title, Verdict verdict, const std::vector<Runtime>& runtimes) {
  std::set<std::string> names;
  for (const Runtime& runtime : runtimes) names.insert(to_string(runtime));
  return {.title = std::move(title),
          .verdict = verdict,
          .facts = {{"Runtime", enumerate({names.begin(), names.end()}, "and")}}};
}

/// Adds what the picture of a job assumes.
void add_facts(const app::LoadedJob& loaded, const std::optional<Prediction>& prediction, Page& page) {
  const Gpu gpu = loaded.gpu.value_or(Gpu());
  page.unit = "ms";
  page.facts.emplace_back("Job", model_text(loaded));
  page.facts.emplace_back(
      "Costs", fmt::format("predicted for {}{}{}", gpu.name, loaded.calibration ? ", as calibrated" : "",
                           prediction ? fmt::format("; four real runs in five lie within {:.0f}%",
                                                    100 * prediction->band.step_s)
                                      : ""));
  if (!loaded.job.not_modelled.empty()) {
    page.facts.emplace_back("Not modelled", fmt::to_string(fmt::join(loaded.job.not_modelled, ", ")));
  }
  for (const std::string& assumption : loaded.assumed) page.facts.emplace_back("Assumed", assumption);
}

}  // namespace

Page page_of(const app::CheckResult& result) {
  const app::Input& input = *result.input;
  const Report& report = result.report;
  Page page = blank_page(title_of(input.request), result.verdict(), {result.checks.runtime});
  JobMemory memory;
  if (input.job && input.job->gpu) {
    add_facts(*input.job, result.prediction, page);
    memory = {result.job_costs.get(), input.job->gpu->memory_gib};
  } else if (report.analysis) {
    const Program& program = report.analysis->program;
    page.facts.emplace_back("Costs",
                            CostTable(result.costs.value_or(""), program.stages).describe({&program}));
  }
  page.pictures.push_back(picture_of("", report.analysis.get(), report.findings, memory));
  return page;
}

Page page_of(const app::SweepResult& result) {
  Page page = result.drawn ? page_of(*result.drawn) : Page();
  page.title = result.drawn_case.flags();
  return page;
}

Page page_of(const app::ScheduleComparison& result) {
  const Comparison& comparison = result.comparison;
  Page page =
      blank_page(plural(comparison.rows.size(), "schedule") + " compared", result.verdict(), result.runtimes);
  if (!result.costs.empty()) {
    page.facts.emplace_back("Costs", fmt::format("{}; for a model in {}, and a smaller stage has its share",
                                                 result.costs, plural(comparison.stages, "stage")));
  }
  page.pictures = result.pictures;
  return page;
}

Page page_of(const app::JobComparison& result) {
  Page page = blank_page(plural(result.rows.size(), "job") + " compared", result.verdict(), {result.runtime});
  add_facts(result.rows.front().loaded, result.rows.front().prediction, page);
  for (const app::JobRow& row : result.rows) page.pictures.push_back(row.picture);
  return page;
}

Page page_of(const app::TraceComparison& result) {
  const measured::Resimulation& sides = result.resimulation;
  Page page = blank_page("Measured against simulated", result.verdict(), {result.runtime});
  page.unit = "ms";
  page.facts.emplace_back("Costs",
                          fmt::format("the median of each with the host's time after it, in ms: {}",
                                      fmt::join(split(sides.costs, ',') | std::views::drop(1), ", ")));
  page.pictures.push_back(picture_of("measured", sides.observed.get(), sides.slowdowns));
  page.pictures.push_back(picture_of("simulated", sides.simulated.analysis.get(), sides.simulated.findings));
  for (Picture& picture : page.pictures) {
    for (const Id row : ids(count(picture.rows))) {
      picture.rows[row].name = fmt::format("rank {}", result.step->recorded_ranks[row]);
    }
  }
  return page;
}

Page page_of(const app::RunResult& result, const Analysis& measured) {
  const app::Execution& execution = *result.execution;
  Page page = blank_page(title_of(result.input->request), result.verdict(), {result.checks.runtime});
  page.unit = "ms";
  page.facts.emplace_back("Measured on", execution.outcome.hardware);
  page.pictures.push_back(picture_of("measured", &measured, result.report.findings));
  if (execution.replayed && execution.simulated) {
    page.facts.emplace_back("Costs", execution.replayed->describe({&measured.program}));
    page.pictures.push_back(picture_of("simulated", &*execution.simulated, {}));
  }
  return page;
}

}  // namespace pipevet::report
