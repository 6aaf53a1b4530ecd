#include "tools/cli/commands.h"

#include <fmt/core.h>
#include <unistd.h>

#include "schedules/base/text.h"
#include "tools/cli/completion.h"
#include "tools/cli/several.h"
#include "tools/report/annotations.h"
#include "tools/report/json.h"
#include "tools/report/tables.h"
#include "tools/report/text.h"

namespace pipevet::cli {
namespace {

using report::note;
using report::print;
using report::screen_of;

constexpr std::string_view erase_line = "\x1b[K";

bool shows_progress() { return isatty(STDERR_FILENO) != 0; }
bool has_output_file(const CommandLine& line) { return !line.output.empty() && line.output != "-"; }

/// The files of a command, with its outputs declared.
Files files_of(const CommandLine& line) {
  Files files;
  if (has_output_file(line)) files.will_write(line.output);
  if (!line.saved_gpu.empty()) {
    if (line.input.job.calibrations.empty()) throw InvalidInput("--save-gpu saves what --calibrate finds");
    if (line.saved_gpu == "-")
      throw InvalidInput("--save-gpu needs a file; standard output holds the report");
    files.will_write(line.saved_gpu);
  }
  line.views.declare(files);
  return files;
}

void save_gpu(const CommandLine& line, const app::LoadedJob& loaded) {
  if (line.saved_gpu.empty() || !loaded.gpu) return;
  Output out(line.saved_gpu);
  out.write(gpu_file(*loaded.gpu));
  out.commit();
  note(fmt::format("wrote {}\n", line.saved_gpu));
}

/// `only_reports` says that the command itself has no use for the program. A trace or a picture still has.
app::CheckRequest check_request(const CommandLine& line, bool only_reports = false) {
  refuse_ranges(line);
  Files files = files_of(line);
  app::InputRequest request = line.input;
  request.needs_no_program = only_reports && !line.views.draws() && line.views.trace.empty();
  auto input = std::make_shared<const app::Input>(app::load(request, files));
  return {std::move(input), line.checks, app::read_costs(line.costs, files)};
}

template <class Result>
Verdict answer(const CommandLine& line, const Result& result) {
  print(line.json ? report::json_of(result) : report::text_of(result, screen_of(stdout)));
  if (report::in_github_actions()) {
    note(report::annotations_of(report::json_of(result), line.input.file.value_or("")));
  }
  return result.verdict();
}

template <class Result>
Verdict draw_and_answer(const CommandLine& line, const Result& result) {
  if (line.views.draws()) line.views.save(report::page_of(result));
  return answer(line, result);
}

Verdict answer_traces(const CommandLine& line, const app::TraceComparison& result) {
  if (line.output.empty()) {
    const Verdict verdict = draw_and_answer(line, result);
    if (!line.json) note("-o FILE saves the costs, for sim and search\n");
    return verdict;
  }
  Output out(line.output);
  out.write(report::cost_file(result));
  out.commit();
  const Verdict verdict = draw_and_answer(line, result);
  const std::string next = report::search_command(result, line.output);
  note(fmt::format("wrote {}{}{}\n", line.output, next.empty() ? "" : "; for a better order:\n  ", next));
  return verdict;
}

/// A terminal gets one line that changes, and a log a line for each gain.
void show_progress(const search::Progress& progress, double& best) {
  const bool gains = progress.makespan < best;
  best = std::min(best, progress.makespan);
  const std::string text = fmt::format("searching, {:3.0f}%: makespan {:.10g}, lower bound {:.10g}",
                                       100 * progress.done, best, progress.bound);
  if (shows_progress()) {
    note(fmt::format("{}{}\r", text, erase_line));
  } else if (gains) {
    note(text + "\n");
  }
}

}  // namespace

void refuse_ranges(const CommandLine& line) {
  if (!line.ranges.empty()) throw InvalidInput("only `check` takes a range");
}

Verdict check(const CommandLine& line) {
  if (names_several(line)) return check_several(line);
  if (!line.ranges.empty()) {
    files_of(line);
    return draw_and_answer(line, app::sweep({line.input, line.ranges, line.checks, line.views.draws()}));
  }
  app::CheckRequest request = check_request(line, true);
  if (line.views.draws()) request.costs = "";  // A picture needs its steps to take time.
  return draw_and_answer(line, app::check(request));
}

Verdict sim(const CommandLine& line) {
  const app::SimResult result = app::simulate(check_request(line, true));
  line.views.save(result);
  if (const auto& job = result.input->job) save_gpu(line, *job);
  return answer(line, result);
}

Verdict export_input(const CommandLine& line) {
  const app::CheckRequest request = check_request(line);
  // With --json, standard output is one object, so the text goes inside it.
  const bool embeds = line.json && !has_output_file(line);
  Output out = embeds ? Output() : Output(has_output_file(line) ? line.output : "-");
  const app::ExportResult result = app::export_input(request, line.export_format, out);
  if (result.written) out.commit();

  if (line.json) {
    print(report::json_of(result, embeds && result.written ? std::optional(out.text()) : std::nullopt));
  } else if (!result.report.findings.listed().empty()) {
    note(report::text_of(result, screen_of(stderr)));
  }
  if (!result.written) note("nothing was written, because there is no such program\n");
  return result.verdict();
}

Verdict compare(const CommandLine& line) {
  refuse_ranges(line);
  if (line.output == "-") throw InvalidInput("-o needs a file; standard output holds the report");
  Files files = files_of(line);
  const app::CompareResult result =
      app::compare({line.compared_files, line.compared_schedules, line.variants, line.input, line.checks,
                    app::read_costs(line.costs, files), line.views.draws()},
                   files);
  if (const auto* traces = std::get_if<app::TraceComparison>(&result)) return answer_traces(line, *traces);
  if (!line.output.empty()) throw InvalidInput("-o saves the costs of traces, and these are none");
  if (const auto* jobs = std::get_if<app::JobComparison>(&result)) save_gpu(line, jobs->rows.front().loaded);
  return std::visit([&](const auto& comparison) { return draw_and_answer(line, comparison); }, result);
}

Verdict search_order(const CommandLine& line) {
  refuse_ranges(line);
  Files files = files_of(line);
  double best = never;
  const app::SearchResult result =
      app::find_order({.pp = line.input.pp.value_or(0),
                       .vp = line.input.vp.value_or(1),
                       .microbatches = line.input.microbatches.value_or(0),
                       .costs = app::read_costs(line.costs, files).value_or(""),
                       .lowering = line.input.lowering.value_or(Lowering::torch),
                       .torch = line.input.releases.torch,
                       .options = line.search,
                       .checks = line.checks,
                       .on_progress = [&](const auto& now) { show_progress(now, best); }});
  if (shows_progress()) note(erase_line);

  // With --json, standard output is one object, so the order goes inside it.
  const bool to_pipe = line.output == "-" && !line.json;
  std::optional<std::string> embedded;
  if (result.found) {
    Output out = has_output_file(line) || to_pipe ? Output(line.output) : Output();
    write_csv(result.found->order, out);
    out.commit();
    if (!has_output_file(line)) embedded = out.text();
  }
  line.views.save(result);

  if (line.json) {
    print(report::json_of(result, embedded));
  } else if (to_pipe) {
    note(report::text_of(result, screen_of(stderr)));
  } else {
    print(report::text_of(result, screen_of(stdout)));
    if (result.found) {
      note(has_output_file(line) ? fmt::format("wrote {}\n", line.output)
                                 : "-o FILE writes the order as a CSV\n");
    }
  }
  return result.verdict();
}

Verdict plan_job(const CommandLine& line) {
  Files files = files_of(line);
  const app::PlanResult result = app::find_plans({line.input, line.checks.runtime}, files);
  save_gpu(line, result.loaded);
  return answer(line, result);
}

Verdict run(const CommandLine& line) {
  app::RunRequest request{check_request(line), line.run, line.views.draws()};
  exec::Settings& settings = request.options.settings;
  settings.on_abandoned = [](Id rank, std::string_view why) {
    note(fmt::format("pipevet: rank {} ends: {}\n", rank, why));
  };
  if (shows_progress()) {
    settings.on_iteration = [all = settings.iterations](Id iteration) {
      note(iteration == 0 ? "warming up\r" : fmt::format("iteration {} of {}\r", iteration, all));
    };
  }
  const app::RunResult result = app::run(request);
  Verdict verdict = Verdict::ok;
  if (result.leads) {
    if (shows_progress()) note(erase_line);
    line.views.save(result);
    verdict = answer(line, result);
    if (!result.execution) {
      note(result.report.analysis ? "nothing was run; --force runs it anyway\n"
                                  : "there is no program to run\n");
    }
    if (verdict == Verdict::undecided && !environment("TORCHELASTIC_RUN_ID").empty()) {
      note(
          "the verdict is undecided (status 3), which torchrun reports as status 1, like a fault; "
          "--json tells them apart\n");
    }
  }
  exec::Signals::answered(static_cast<int>(verdict));
  return verdict;
}

Verdict diagnose(const CommandLine& line) {
  Files files = files_of(line);
  const app::DiagnoseResult result = app::diagnose(line.diagnosed_paths, files);
  line.views.save(result);
  return answer(line, result);
}

Verdict completion(const CommandLine& line) {
  if (line.json) throw InvalidInput("`completion` prints a script, and has no --json");
  print(bash_completion());
  return Verdict::ok;
}

Verdict list(const CommandLine& line) {
  print(line.json ? report::families_json() : report::families_text(screen_of(stdout)));
  return Verdict::ok;
}

}  // namespace pipevet::cli
