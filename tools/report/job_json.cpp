#include <cmath>

#include "schedules/layers/kinds/kinds.h"
#include "tools/report/json.h"
#include "tools/report/json_parts.h"

namespace pipevet::report {
namespace {

Json layout_json(const Job& job) {
  return {{"tp", job.mesh.tp},
          {"pp", job.pp},
          {"vp", job.vp()},
          {"cp", job.mesh.cp},
          {"ep", job.mesh.ep},
          {"dp", job.mesh.dp},
          {"micro_batch", job.batch.micro},
          {"microbatches", job.microbatches()},
          {"microbatch_tokens", std::llround(job.microbatch_tokens())},
          {"sharding", job.sharding_name()},
          {"schedule", job.schedule_name()}};
}

Json band_json(const ErrorBand& band) {
  return {{"step_s", band.step_s}, {"peak_gib", band.peak_gib}, {"bound_by", name(band.bound_by)}};
}

void add_prediction(Json& json, const std::optional<Prediction>& prediction) {
  if (!prediction) return;
  json.update({{"step_s", prediction->step_s},
               {"peak_gib", prediction->peak_gib()},
               {"tflops", prediction->tflops},
               {"error_band", band_json(prediction->band)}});
}

void add_calibration(Json& json, const std::optional<Calibration>& calibration) {
  if (!calibration) return;
  Json& own = json["calibration"] = {{"changes", Json::array()}};
  for (const auto& [key, from, to] : calibration->changes) {
    own["changes"].push_back({{"key", key}, {"from", from}, {"to", to}});
  }
  for (const auto& [file, measured, before, after] : calibration->fits) {
    own["runs"].push_back(
        {{"file", file}, {"measured_s", measured}, {"before_s", before}, {"after_s", after}});
  }
}

void add_measured(Json& json, const Measured& measured) {
  if (measured.step_s) json["measured"]["step_s"] = *measured.step_s;
  if (measured.peak_gib) json["measured"]["peak_gib"] = *measured.peak_gib;
}

Json job_row_json(const app::JobRow& row) {
  Json json{{"name", row.name}, {"verdict", name(row.findings.verdict())}, {"job", job_json(row.loaded)}};
  add_prediction(json, row.prediction);
  add_measured(json, row.loaded.measured);
  add_releases(json, row.loaded.releases);
  return json;
}

}  // namespace

Json job_json(const app::LoadedJob& loaded) {
  const Job& job = loaded.job;
  const double parameters = kinds::parameters(job.shape);
  Json json{{"parameters", parameters < 1e18 ? Json(std::llround(parameters)) : Json(parameters)},
            {"framework", job.framework.name},
            {"precision", job.precision.name()},
            {"layers", job.shape.layers},
            {"gpus", job.gpus},
            {"global_batch", job.batch.global},
            {"seq", job.batch.seq}};
  if (job.shape.vocab == 0 || !job.shape.is_known()) json["parameters"] = nullptr;
  if (job.node_gpus > 0) json["node_gpus"] = job.node_gpus;
  json.update(layout_json(job));
  json["not_modelled"] = job.not_modelled;
  json["assumed"] = loaded.assumed;
  return json;
}

void add_forecast(Json& json, const app::LoadedJob& loaded, const Prediction& prediction) {
  add_prediction(json, prediction);
  add_calibration(json, loaded.calibration);
  add_measured(json, loaded.measured);
  if (!json.contains("ranks")) return;
  for (Json& rank : json["ranks"]) {
    const Memory& peak = prediction.peaks[rank["rank"].get<Id>() / loaded.job.mesh.width()];
    rank["peak_gib"] = peak.total() / gib;
    for (const auto& [kind, bytes] : peak.by_kind()) rank["memory_gib"][std::string(kind)] = bytes / gib;
  }
}

std::string json_of(const app::JobComparison& comparison) {
  Json json = answer(comparison.verdict(), {});
  std::vector<ErrorBand> bands;
  for (const app::JobRow& row : comparison.rows) {
    add_findings_of(json, row.findings, "job", row.name);
    json["jobs"].push_back(job_row_json(row));
    json["jobs"].back()["unmodelled_changes"] = comparison.unmodelled_changes(row);
    if (row.prediction) bands.push_back(row.prediction->band);
  }
  json["runtime"] = to_string(comparison.runtime);
  json["error_band"] = band_json(widest(bands));
  add_calibration(json, comparison.rows.front().loaded.calibration);
  return dump(json);
}

std::string json_of(const app::PlanResult& planning) {
  const plan::Result& result = planning.result;
  Json json = answer(planning.findings.verdict(), planning.findings);
  json["job"] = job_json(planning.loaded);
  json["runtime"] = to_string(planning.runtime);
  add_releases(json, planning.loaded.releases);
  json["plans"] = Json::array();
  std::vector<ErrorBand> bands;
  for (const plan::Plan& plan : result.plans) {
    bands.push_back(plan.prediction.band);
    Json entry{{"place", plan.place}, {"flags", plan.flags}};
    add_prediction(entry, plan.prediction);
    entry.update(layout_json(plan.job));
    entry["findings"] = answer(Verdict::ok, plan.findings)["findings"];
    json["plans"].push_back(std::move(entry));
  }
  if (!planning.model_flags.empty()) json["model_flags"] = planning.model_flags;
  if (planning.own) json["own"] = job_row_json(*planning.own);
  for (const Id i : ids(count(result.rejections.counts))) {
    json["rejected"][std::string(name(static_cast<plan::Reason>(i)))] = result.rejections.counts.at(i);
  }
  if (result.untimed_bound_s) json["untimed_bound_s"] = *result.untimed_bound_s;
  json["error_band"] = band_json(widest(bands));
  add_calibration(json, planning.loaded.calibration);
  return dump(json);
}

}  // namespace pipevet::report
