// A measured step beside its simulation, as people read it.

#include <fmt/core.h>

#include <algorithm>

#include "schedules/base/text.h"
#include "tools/report/tables.h"
#include "tools/report/text.h"

namespace pipevet::report {
namespace {

std::string milliseconds(double time) {
  return time < 1000 ? fmt::format("{:.4g} ms", time) : fmt::format("{:.0f} ms", time);
}

std::string sides_table(const measured::MeasuredIteration& step, const Summary& observed,
                        const Summary& simulated, double replayed) {
  std::vector<Cells> rows{{"rank", "measured busy", "bubble", "simulated busy", "bubble"}};
  for (const Id rank : ids(count(step.recorded_ranks))) {
    Cells& cells = rows.emplace_back(1, std::to_string(step.recorded_ranks[rank]));
    for (const RankSummary& side : {observed.ranks[rank], simulated.ranks[rank]}) {
      cells.insert(cells.end(), {milliseconds(side.busy), fmt::format("{:.1f}%", 100 * side.bubble)});
    }
  }
  std::string text = fmt::format("{}\nthe step takes {}, and {} at each stage's usual costs\n", aligned(rows),
                                 milliseconds(step.makespan), milliseconds(simulated.makespan));
  text +=
      fmt::format("with each pass's and message's own time, the engine finds {}\n", milliseconds(replayed));
  if (step.replicas.size() > 1) {
    text += fmt::format("this is replica {}, the slowest of {}\n", step.replicas.front().number,
                        step.replicas.size());
  }
  if (std::ranges::any_of(step.steps, [](const measured::TimedStep& timed) { return timed.overhead > 0; })) {
    text +=
        "the simulated busy time includes the host's overhead between passes, and the measured one does "
        "not\n";
  }
  return text;
}

}  // namespace

std::string text_of(const app::TraceComparison& result, const Screen& screen) {
  const measured::Resimulation& sides = result.resimulation;
  const auto timeline = [&](std::string_view title, const Analysis& analysis) {
    return fmt::format("{}\n{}\n", styled(title, "1", screen), draw_timeline(analysis, screen));
  };
  std::string text = result.observed ? timeline("measured", *sides.observed) : "";
  if (result.observed && result.simulated) {
    text += timeline("simulated", *sides.simulated.analysis) +
            sides_table(*result.step, *result.observed, *result.simulated, sides.replayed);
  }
  return text + findings_text(result.findings, "", screen) +
         (sides.slowdowns.listed().empty() ? "no rank, link or pass stands out\n" : "");
}

std::string cost_file(const app::TraceComparison& result) {
  std::string text = "# Times in milliseconds, for pipevet's --cost.\n";
  for (const std::string_view entry : split(result.resimulation.costs, ','))
    text += fmt::format("{}\n", entry);
  return text;
}

/// The search may hold as many activations as the measured order did. It has no combined steps to set against
/// those of an order that has them.
std::string search_command(const app::TraceComparison& result, const std::string& path) {
  const Program& program = result.step->program();
  const Id pp = count(program.ranks);
  if (!result.observed || program.stages % pp != 0 || program.forward_only || program.has(Op::FB)) return {};
  // Costs belong to stages, so a search that may move stages would seem to escape a slow device.
  const bool has_slow_rank =
      std::ranges::count(result.findings.listed(), Rule::slow_rank, &Finding::rule) > 0;
  if (has_slow_rank && program.stages > pp) return {};
  const int held =
      std::ranges::max(result.observed->ranks, {}, &RankSummary::peak_activations).peak_activations;
  return fmt::format(
      "pipevet search --pp {} --vp {} --microbatches {} --max-activations {} --cost {} -o order.csv", pp,
      program.stages / pp, program.microbatches, held, shell_quoted(path));
}

}  // namespace pipevet::report
