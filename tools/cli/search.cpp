#include <fmt/core.h>
#include <unistd.h>

#include "schedules/io/formats.h"
#include "schedules/lowering/lowering.h"
#include "tools/cli/commands.h"
#include "tools/cli/json.h"
#include "tools/cli/tables.h"
#include "tools/cli/text.h"
#include "tools/cli/views.h"

namespace pipevet::cli {
namespace {

Request sizes_of(const Options& options) {
  Request sizes{.vp = 1};
  sizes.set("pp", options.pp);
  sizes.set("microbatches", options.microbatches);
  if (!options.vp.empty()) sizes.set("vp", options.vp);
  search::check_size(sizes);
  return sizes;
}

/// A terminal gets one line that changes, and a log a line for each gain.
void show_progress(const search::Progress& progress, double& best) {
  const bool gains = progress.makespan < best;
  best = std::min(best, progress.makespan);
  const std::string line = fmt::format("searching, {:3.0f}%: makespan {:.10g}, lower bound {:.10g}",
                                       100 * progress.done, best, progress.bound);
  if (isatty(STDERR_FILENO) != 0) {
    note(line + "\x1b[K\r");
  } else if (gains) {
    note(line + "\n");
  }
}

search::Result find(const search::Problem& problem, const Options& options, const Runtime& runtime) {
  const bool sensible = options.search.effort >= 0.01 && options.search.effort <= 1000;
  if (!sensible) throw InvalidInput("--effort takes a number from 0.01 to 1000");
  double best = never;
  search::Settings settings{.lowering = options.chosen_lowering(),
                            .runtime = runtime,
                            .effort = options.search.effort,
                            .seed = options.search.seed,
                            .on_progress = [&](const auto& progress) { show_progress(progress, best); }};
  for (const Placement placement : {Placement::looped, Placement::v}) {
    if (options.search.placement == name(placement)) settings.placement = placement;
  }
  search::Result result = search::find_order(problem, settings);
  if (isatty(STDERR_FILENO) != 0) note("\x1b[K");
  return result;
}

}  // namespace

Verdict search_order(const Options& options) {
  const Checks checks = options.checks();
  const Request sizes = sizes_of(options);
  const CostTable costs(options.cost_text(), sizes.pp * sizes.vp);
  const search::Problem problem = search::problem_of(sizes, costs, options.search.max_activations);
  // With --json, standard output is one object, so the order goes inside it.
  const bool to_file = !options.output.empty() && options.output != "-";
  const bool to_pipe = options.output == "-" && !options.json;
  if (to_file) check_writable(options.output);
  options.protect_input(options.output);

  Subject subject;
  if (const std::optional<Finding> refusal = search::refusal(problem)) {
    subject.schedule.findings.push_back(*refusal);
    const Report report = verify(subject.schedule);
    save_views(options, subject, report);
    const std::string text = report_text(subject, report, checks, screen_of(to_pipe ? stderr : stdout));
    (to_pipe ? note : print)(options.json ? report_json(subject, report) : text);
    return report.verdict();
  }

  const search::Result result = find(problem, options, checks.runtime);
  Schedule& schedule = subject.schedule = lower(result.order, options.chosen_lowering());
  for (Finding& warning : search::uncounted(costs, result.order.stages, options.chosen_lowering())) {
    schedule.findings.push_back(std::move(warning));
  }
  const Report report = options.verify_and_time(schedule, checks);
  const std::optional<Summary> summary = summary_of(report);

  Output out = to_file || to_pipe ? Output(options.output) : Output();
  write_csv(result.order, out);
  out.commit();
  save_views(options, subject, report);

  if (options.json) {
    print(search_json(subject, report, summary, result, to_file ? std::nullopt : std::optional(out.text())));
    return report.verdict();
  }
  const Screen screen = screen_of(to_pipe ? stderr : stdout);
  (to_pipe ? note : print)(run_text(report, summary, screen) + search_text(result, summary, screen) +
                           report_text(subject, report, checks, screen));
  if (!to_pipe) {
    note(to_file ? fmt::format("wrote {}\n", options.output) : "-o FILE writes the order as a CSV\n");
  }
  return report.verdict();
}

}  // namespace pipevet::cli
