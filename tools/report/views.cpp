#include "tools/report/views.h"

#include <fmt/core.h>

#include "tools/report/terminal.h"
#include "traces/chrome_trace.h"
#include "traces/hangs/page.h"
#include "traces/pages.h"

namespace pipevet::report {
namespace {

/// `analysis` is null where there is nothing to trace, and `lack` then says why.
void save_trace(const std::string& path, const Analysis* analysis, const JobCosts* costs,
                std::string_view lack) {
  if (path.empty()) return;
  if (analysis == nullptr) return note(fmt::format("no trace was written, because {}\n", lack));
  Output out(path);
  write_chrome_trace(*analysis, out, costs);
  out.commit();
  note(fmt::format("wrote {}; open it at https://ui.perfetto.dev\n", path));
}

}  // namespace

void Views::declare(Files& files) const {
  for (const auto& [flag, path] : {std::pair{"--trace", trace}, {"--html", html}, {"--svg", svg}}) {
    if (path == "-")
      throw InvalidInput(fmt::format("{} needs a file; standard output holds the report", flag));
    if (!path.empty()) files.will_write(path);
  }
}

void Views::save(const app::CheckResult& result) const {
  save_trace(trace, result.report.analysis.get(), result.job_costs.get(), "there is no program to run");
  if (draws()) save(page_of(result));
}

void Views::save(const app::RunResult& result) const {
  if (trace.empty() && !draws()) return;
  const std::optional<Analysis> measured = result.execution ? result.execution->measured() : std::nullopt;
  save_trace(trace, measured ? &*measured : nullptr, nullptr, "no step was run");
  if (draws()) save(measured ? page_of(result, *measured) : page_of(result));
}

void Views::save(const app::DiagnoseResult& result) const {
  if (html.empty()) return;
  Output out(html);
  hangs::write_page(result.explanation, command, out);
  out.commit();
  note(fmt::format("wrote {}\n", html));
}

void Views::save(Page page) const {
  if (!command.empty()) page.facts.emplace(page.facts.begin(), "Command", command);
  for (const auto& [path, write] : {std::pair{html, &write_html}, {svg, &write_svg}}) {
    if (path.empty()) continue;
    Output out(path);
    write(page, out);
    out.commit();
    note(fmt::format("wrote {}\n", path));
  }
}

}  // namespace pipevet::report
