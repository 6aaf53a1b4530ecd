#include "sim/comparison.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <tuple>

#include "sim/cost/cost_table.h"
#include "sim/parallel.h"
#include "sim/summary.h"

namespace pipevet {
namespace {

/// The values that a field has among the candidates that are pipelines.
template <class Value>
std::set<Value> values_of(const std::vector<Candidate>& candidates, Value Program::* field) {
  std::set<Value> values;
  for (const Candidate& candidate : candidates) {
    const std::optional<Program>& program = candidate.built.program;
    if (program && program->stages > 0) values.insert((*program).*field);
  }
  return values;
}

bool has_blocks(const Candidate& candidate) {
  return candidate.built.program && !candidate.built.program->stage_facts.empty();
}

/// What holds for only one number of stages, or nothing.
std::string_view tied_to_stages(const CostTable& costs, const std::vector<Candidate>& candidates) {
  if (costs.differs_by_stage()) return "the cost of a single stage";
  if (costs.counts_stages()) return "a cost with stages=N";
  return std::ranges::any_of(candidates, has_blocks) ? "a block" : "";
}

Id most_stages_on_a_rank(const Program& program) {
  Id most = 0;
  for (const Id rank : program.written_ranks()) {
    std::set<Id> stages;
    for (const Id step : program.ranks[rank].steps) {
      for (const Id pass : program.passes_of(step)) stages.insert(program.passes[pass].stage);
    }
    most = std::max(most, count(stages));
  }
  return most;
}

ComparisonRow row_of(const Candidate& candidate, CostTable costs, Id usual_stages,
                     const std::function<void(const Report&)>& observe) {
  const std::optional<Program>& program = candidate.built.program;
  if (!program) {
    const Report report = verify(candidate.built, candidate.checks);
    observe(report);
    return {.name = candidate.name, .findings = report.findings};
  }

  const double share = program->stages == 0 ? 1 : static_cast<double>(usual_stages) / program->stages;
  costs.scale_stages(share);
  const Report report = verify(candidate.built, candidate.checks, costs);
  observe(report);
  ComparisonRow row{candidate.name,        program->file,   report.findings,
                    count(program->ranks), program->stages, candidate.built.microbatches()};
  if (const std::optional<Summary> summary = summary_of(report)) {
    int peak = 0;
    for (const RankSummary& rank : summary->ranks) peak = std::max(peak, rank.peak_activations);
    row.figures = {summary->makespan, summary->bubble, share * peak, share * most_stages_on_a_rank(*program)};
  }
  return row;
}

}  // namespace

bool Lineup::gives_option(const Family* family, std::string_view key) const {
  const auto has_it = [&](const Family* own) {
    const std::string_view name = Request::canonical(key);
    if (name == "pp" || name == "vp" || name == "microbatches") return own != nullptr;
    return std::ranges::count(own == nullptr ? file_options() : own->options, key) > 0;
  };
  return has_it(family) || (std::ranges::none_of(families, has_it) && !(has_files && has_it(nullptr)));
}

bool Lineup::must_untie(const Family& family) const {
  return family.ties_embedding() && (has_files || !std::ranges::all_of(families, &Family::ties_embedding));
}

Verdict worse(Verdict a, Verdict b) { return a == Verdict::fault || b == Verdict::ok ? a : b; }

Verdict Comparison::verdict() const {
  Verdict all = Verdict::ok;
  for (const ComparisonRow& row : rows) all = worse(all, row.findings.verdict());
  return all;
}

Comparison compare(const std::vector<Candidate>& candidates, std::string_view costs,
                   const std::function<void(Id, const Report&)>& observe) {
  const std::set<Id> sizes = values_of(candidates, &Program::stages);
  const Id most = sizes.empty() ? 0 : *sizes.rbegin();
  Comparison comparison{sizes.empty() ? 0 : *sizes.begin(), std::vector<ComparisonRow>(candidates.size())};
  const CostTable table(costs, most);
  if (const std::string_view what = tied_to_stages(table, candidates); sizes.size() > 1 && !what.empty()) {
    throw InvalidInput(
        fmt::format("{} needs schedules with the same number of stages, not {} and {}; choose "
                    "some with --schedule",
                    what, comparison.stages, most));
  }
  if (values_of(candidates, &Program::forward_only).size() > 1) {
    throw InvalidInput("some of these are forward only, and others train; choose one kind with --schedule");
  }
  std::set<Id> batches;
  for (const Candidate& candidate : candidates) {
    if (candidate.built.program && candidate.built.program->stages > 0)
      batches.insert(candidate.built.microbatches());
  }
  if (batches.size() > 1) {
    comparison.findings.add({Rule::config, Severity::warning,
                             "the numbers of microbatches differ, so the makespans are of unequal work"});
  }
  std::vector<const Program*> programs;
  for (const Candidate& candidate : candidates) {
    if (candidate.built.program) programs.push_back(&*candidate.built.program);
  }
  for (Finding& warning : table.unused(programs)) comparison.findings.add(std::move(warning));

  for_each_in_parallel(count(candidates), 0, [&](Id i) {
    comparison.rows[i] = row_of(candidates[i], table, comparison.stages, [&](const Report& report) {
      if (observe) observe(i, report);
    });
    comparison.rows[i].candidate = i;
  });
  std::ranges::stable_sort(comparison.rows, {}, [](const ComparisonRow& s) {
    return std::tuple(s.findings.verdict() != Verdict::ok, s.figures ? s.figures->makespan : never);
  });
  return comparison;
}

}  // namespace pipevet
