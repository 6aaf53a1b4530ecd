#include "tools/report/json.h"

#include "schedules/families/families.h"
#include "sim/describe.h"
#include "tools/report/json_parts.h"
#include "tools/report/text.h"

namespace pipevet::report {
namespace {

void add_place(Json& json, Place place) {
  if (place.line != 0) json["line"] = place.line;
  if (place.column != 0) json["column"] = place.column;
}

Json half_json(const std::optional<StageMicrobatch>& half) {
  return half ? Json{{"stage", half->stage}, {"mb", half->mb}} : Json();
}

Json finding_json(const Finding& f) {
  Json json{{"rule", name(f.rule)}, {"severity", name(f.severity)}, {"message", f.message}};
  if (f.rank != none) json["rank"] = f.rank;
  if (f.step != none) json["step"] = f.step;
  if (!f.file.empty()) json["file"] = f.file;
  add_place(json, f.place);
  if (!f.details.empty()) json["details"] = f.details;
  if (!f.hint.empty()) json["hint"] = f.hint;
  if (f.forward || f.backward) {
    json["forward"] = half_json(f.forward);
    json["backward"] = half_json(f.backward);
  }
  if (f.factor) json["factor"] = *f.factor;
  return json;
}

/// A transfer or a collective is placed at the launch of its sender, or of its lowest member.
Json critical_json(const Report& report, PathNode on_path) {
  const Analysis& analysis = *report.analysis;
  const Extension& extension = report.extension;
  const Id node = on_path.node;
  const Graph& graph = analysis.graph;
  Id step = node;
  if (graph.is_transfer(node)) step = analysis.matching.transfers[graph.transfer_at(node)].from;
  if (graph.is_meeting(node)) step = analysis.matching.meetings[graph.meeting_at(node)].steps.front();
  const Id rank = analysis.program.rank_of(step);
  const double shift = on_path.passed * extension.window.length();
  return {
      {"name",
       describe::node(analysis, node, [&](Id mb) { return extension.microbatch(mb, on_path.passed); })},
      {"rank", rank},
      {"step", analysis.program.index_of(step) + extension.steps_added_before(rank, step, on_path.passed)},
      {"start", analysis.timeline.spans[node].start + shift},
      {"end", analysis.timeline.spans[node].end + shift}};
}

void add_coverage(Json& json, const std::vector<tensor::Coverage>& blocks) {
  std::vector<std::string> conditions;
  json["layouts"] = Json::array();
  for (const tensor::Coverage& block : blocks) {
    for (const std::string& condition : block.conditions) {
      if (std::ranges::find(conditions, condition) == conditions.end()) conditions.push_back(condition);
    }
    for (const std::string& layout : block.layouts) json["layouts"].push_back(layout);
  }
  const bool general = std::ranges::all_of(blocks, &tensor::Coverage::general);
  json["sizes"] = {{"all", general}, {"conditions", general ? conditions : std::vector<std::string>()}};
}

void add_coverage(Json& json, const Values& values) {
  json["gradients"] = {{"checked", values.checked},
                       {"factor", values.factor},
                       {"compared", values.compared},
                       {"largest_error", values.largest_error}};
  if (values.stopped_after > 0) json["stopped_after"] = values.stopped_after;
}

Json communication_json(const Communication& time) {
  return {{"hidden", time.hidden}, {"exposed", time.exposed}};
}

/// The keys that every verdict on a single input has.
Json verdict_object(const app::CheckResult& result) {
  const app::Input& input = *result.input;
  Json json = answer(result.verdict(), result.report.findings);
  json["steps"] = result.report.steps;
  if (const Extension& extension = result.report.extension; extension.copies > 0) {
    json["steady"] = {{"simulated", result.report.analysis->program.microbatches},
                      {"period", extension.microbatches}};
  }
  if (input.built.program && !input.built.program->ideal) json["runtime"] = to_string(result.checks.runtime);
  add_releases(json, input.built.program ? input.built.program->releases : input.request.releases);
  if (input.job) json["job"] = job_json(*input.job);
  if (!input.blocks.empty() && result.verdict() == Verdict::ok) add_coverage(json, input.blocks);
  const std::optional<Program>& program = input.built.program;
  if (program && program->capture.values && result.verdict() == Verdict::ok) {
    add_coverage(json, *program->capture.values);
  }
  return json;
}

Json timed_object(const app::CheckResult& result, const std::optional<Summary>& summary = {}) {
  Json json = verdict_object(result);
  if (summary) add_summary(json, *summary);
  if (const auto& job = result.input->job; job && result.prediction) {
    add_forecast(json, *job, *result.prediction);
  } else if (summary) {
    Json& path = json["critical_path"] = Json::array();
    for (const PathNode node : summary->critical_path) path.push_back(critical_json(result.report, node));
  }
  return json;
}

void add_execution(Json& json, const app::Execution& execution) {
  if (const auto& comparison = execution.outcome.comparison) {
    json["loss"] = comparison->loss;
    // JSON has no infinity, and a null would pass for no error.
    json["gradient_error"] = std::min(comparison->error, std::numeric_limits<double>::max());
  }
  if (const auto step = exec::median_step_seconds(execution.outcome)) {
    json["step_s"] = *step;
    json["clock_error_s"] = execution.outcome.clock_error;
  }
  if (const auto seconds = execution.simulated_seconds()) json["simulated_s"] = *seconds;
  for (const auto& [rank, step, stream, name] : execution.stuck) {
    json["stuck"].push_back({{"rank", rank}, {"step", step}, {"stream", stream}, {"name", name}});
  }
}

Json row_json(const ComparisonRow& row) {
  Json json{{"name", row.name}, {"verdict", name(row.findings.verdict())}};
  if (row.ranks > 0) {
    json.update({{"ranks", row.ranks}, {"stages", row.stages}, {"microbatches", row.microbatches}});
  }
  if (const auto& figures = row.figures) {
    json.update({{"makespan", figures->makespan},
                 {"bubble", figures->bubble},
                 {"peak_activations", figures->activations},
                 {"weights", figures->weights}});
  }
  return json;
}

}  // namespace

std::string dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

Json answer(Verdict verdict, const Findings& findings) {
  Json json{{"verdict", name(verdict)}, {"findings", Json::array()}};
  for (const Finding& finding : findings.listed()) json["findings"].push_back(finding_json(finding));
  for (const auto& [kind, number] : findings.omitted()) {
    json["omitted"].push_back(
        {{"rule", name(kind.second)}, {"severity", name(kind.first)}, {"count", number}});
  }
  return json;
}

void add_releases(Json& json, const Releases& releases) {
  if (releases.torch != nullptr) json["torch"] = to_string(releases.torch->version);
  if (releases.megatron != nullptr) json["megatron"] = to_string(releases.megatron->version);
}

void add_summary(Json& json, const Summary& summary) {
  json["makespan"] = summary.makespan;
  json["bubble"] = summary.bubble;
  json["communication"] = communication_json(summary.communication);
  for (const RankSummary& rank : summary.ranks) {
    json["ranks"].push_back({{"rank", rank.rank},
                             {"busy", rank.busy},
                             {"bubble", rank.bubble},
                             {"peak_activations", rank.peak_activations},
                             {"communication", communication_json(rank.communication)}});
  }
}

void add_findings_of(Json& json, const Findings& findings, const char* key, const std::string& owner) {
  const Json own = answer(findings.verdict(), findings);
  for (const char* list : {"findings", "omitted"}) {
    for (Json entry : own.value(list, Json::array())) {
      entry[key] = owner;
      json[list].push_back(std::move(entry));
    }
  }
}

std::string json_of(const app::CheckResult& result, const std::optional<std::string>& output) {
  Json json = timed_object(result);
  if (output) json["output"] = *output;
  return dump(json);
}

std::string json_of(const app::SimResult& result) { return dump(timed_object(result, result.summary)); }

std::string json_of(const app::SearchResult& result, const std::optional<std::string>& output) {
  Json json = timed_object(result, result.summary);
  if (output) json["output"] = *output;
  if (const auto& found = result.found) {
    json["placement"] = name(found->placement);
    json["lower_bound"] = found->bound;
    if (!found->feed.empty()) json["feed"] = found->feed;
    json["optimal"] = result.summary && search::meets_bound(result.summary->makespan, found->bound);
  }
  return dump(json);
}

std::string json_of(const app::RunResult& result) {
  Json json = verdict_object(result);
  if (result.execution) add_execution(json, *result.execution);
  return dump(json);
}

std::string json_of(const app::DiagnoseResult& result) {
  const hangs::Explanation& explanation = result.explanation;
  Json json = answer(result.verdict(), explanation.findings);
  json["culprits"] = explanation.culprits;
  json["guessed"] = explanation.is_guess;
  Json& waits = json["waits"] = Json::array();
  for (const auto& [rank, on, call] : explanation.waits)
    waits.push_back({{"rank", rank}, {"on", on}, {"call", call}});
  return dump(json);
}

std::string json_of(const app::TraceComparison& result) {
  const auto side = [&](const Summary& summary) {
    Json json;
    add_summary(json, summary);
    for (Json& rank : json["ranks"]) rank["rank"] = result.step->recorded_ranks[rank["rank"].get<Id>()];
    return json;
  };
  Json json = answer(result.verdict(), result.findings);
  if (result.observed) json["measured"] = side(*result.observed);
  if (result.simulated) json["simulated"] = side(*result.simulated);
  json["replayed_makespan"] = result.resimulation.replayed;
  json["replicas"] = result.step->replicas.size();
  json["costs"] = result.resimulation.costs;
  return dump(json);
}

std::string json_of(const app::ScheduleComparison& result) {
  const Comparison& comparison = result.comparison;
  Json json = answer(comparison.verdict(), comparison.findings);
  add_releases(json, result.releases);
  for (const ComparisonRow& row : comparison.rows) {
    add_findings_of(json, row.findings, "schedule", row.name);
    json["schedules"].push_back(row_json(row));
  }
  return dump(json);
}

std::string families_json() {
  Json json = answer(Verdict::ok, {});
  for (const Family& family : all_families()) {
    json["schedules"].push_back({{"name", family.name},
                                 {"summary", family.summary},
                                 {"limits", family.all_limits()},
                                 {"options", std::vector(family.options.begin(), family.options.end())}});
  }
  return dump(json);
}

std::string json_of(const app::SweepResult& result) {
  const SweepReport& report = result.report;
  Json json = answer(report.verdict(), report.findings);
  json["steps"] = report.steps;
  add_releases(json, result.request.input.releases);
  json["sweep"] = {{"passed", report.passed},
                   {"warned", report.warned},
                   {"failed", report.failed},
                   {"refused", report.refused}};
  if (std::ranges::any_of(result.request.ranges, &Range::is_open)) json["sweep"]["proved"] = report.proved;
  if (report.example) json["sweep"]["command"] = sweep_command(result);
  return dump(json);
}

std::string json_of(Verdict verdict, std::span<const FileAnswer> answers) {
  Json json = answer(verdict, {});
  for (const FileAnswer& each : answers) {
    Json own{{"file", each.file}};
    own.update(Json::parse(each.json));
    for (Json finding : own["findings"]) {
      finding.emplace("file", each.file);
      json["findings"].push_back(std::move(finding));
    }
    json["files"].push_back(std::move(own));
  }
  return dump(json);
}

std::string json_of(const InvalidInput& error) {
  Json finding{{"rule", "invalid-input"}, {"severity", name(Severity::error)}, {"message", error.what()}};
  if (!error.file().empty()) finding["file"] = error.file();
  add_place(finding, error.place());
  if (!error.details.empty()) finding["details"] = error.details;
  if (!error.hint.empty()) finding["hint"] = error.hint;
  return dump({{"verdict", name(Verdict::invalid)}, {"findings", Json::array({finding})}});
}

}  // namespace pipevet::report
