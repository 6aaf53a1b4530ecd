#include "tools/report/job_text.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "schedules/base/text.h"
#include "schedules/layers/kinds/kinds.h"
#include "tools/report/tables.h"
#include "tools/report/text.h"

namespace pipevet::report {
namespace {

std::string labelled(std::string_view label, const std::string& words, const Screen& screen) {
  return words.empty() ? "" : hanging(label, printable(words), 14, screen);
}

std::string calibration_text(const std::optional<Calibration>& calibration, const Screen& screen) {
  if (!calibration) return {};
  std::vector<std::string> changes;
  for (const auto& [key, from, to] : calibration->changes) {
    changes.push_back(fmt::format("{} from {:g} to {:g}", key, from, to));
  }
  std::string text =
      labelled("calibrated", changes.empty() ? "no figure has changed" : enumerate(changes, "and"), screen);
  for (const auto& [file, measured, before, after] : calibration->fits) {
    text +=
        labelled("",
                 fmt::format("{} took {:.4g} s a step; its prediction was {:+.1f}% off, and is now {:+.1f}%",
                             file, measured, 100 * ((before / measured) - 1), 100 * ((after / measured) - 1)),
                 screen);
  }
  return text;
}

std::string omissions_text(const app::LoadedJob& loaded, const Screen& screen) {
  std::string text =
      labelled("not modelled", fmt::to_string(fmt::join(loaded.job.not_modelled, ", ")), screen);
  for (const Id i : ids(count(loaded.assumed)))
    text += labelled(i == 0 ? "assumed" : "", loaded.assumed[i], screen);
  return text + calibration_text(loaded.calibration, screen);
}

std::string beside_measured(double predicted, std::optional<double> measured, std::string_view unit) {
  if (!measured) return {};
  return fmt::format("; measured {:.4g} {}, so {:+.1f}%", *measured, unit,
                     100 * ((predicted / *measured) - 1));
}

std::string recompute_text(const Recompute& recompute) {
  if (recompute.method == Recompute::uniform) return "full";
  if (recompute.method == Recompute::block) return plural(recompute.layers, "layer");
  if (recompute.method == Recompute::periodic) return fmt::format("1 in {}", recompute.layers);
  if (recompute.method == Recompute::products) return "by op";
  std::string names = recompute.names();
  std::ranges::replace(names, ' ', ',');
  return names.empty() ? "-" : names;
}

/// The framework that the file is taken for, and the ways in which it trains.
std::string training_text(const Job& job) {
  constexpr auto shardings = std::to_array<std::string_view>(
      {"optimizer not sharded", "optimizer sharded", "optimizer and gradients sharded",
       "optimizer, gradients and weights sharded (FSDP)"});
  std::vector<std::string> parts{std::string(job.framework.name), std::string(job.precision.name()),
                                 std::string(shardings.at(static_cast<std::size_t>(job.sharding)))};
  const Offload& offload = job.offload;
  if (offload.optimizer > 0) {
    parts.push_back(offload.optimizer == 1 ? "optimizer offloaded"
                                           : fmt::format("{:.0f}% of it offloaded", 100 * offload.optimizer));
  }
  if (offload.layers > 0 || !offload.modules.empty()) parts.emplace_back("activations offloaded");
  if (job.tuning.lora_rank > 0) parts.push_back(fmt::format("LoRA of rank {}", job.tuning.lora_rank));
  if (job.tuning.frozen_language) parts.emplace_back("language model frozen");
  if (job.shape.extras.vision && job.tuning.frozen_vision) parts.emplace_back("vision tower frozen");
  return fmt::to_string(fmt::join(parts, "; "));
}

/// What a layout does for memory beside recomputing, if anything.
std::string saving_text(const Job& job) {
  if (job.sharding > Sharding::optimizer) return "FSDP";
  return job.offload.optimizer > 0 ? "offload" : "";
}

/// The columns that describe a layout and its figures.
class LayoutTable {
 public:
  LayoutTable(std::string first, bool has_experts) : has_experts_(has_experts) {
    rows_.push_back(
        {std::move(first), "step s", "change", "TFLOP/s", "GiB", "tp", "cp", "pp", "vp", "dp", "batch"});
    if (has_experts) rows_[0].insert(rows_[0].end(), {"ep", "etp", "overlap"});
    rows_[0].emplace_back("recompute");
  }

  /// Changes are against the first row that has figures. `hides_change` says that the row differs from that
  /// in a setting that is not modelled.
  void add(std::string label, const Job& job, const std::optional<Prediction>& prediction,
           bool hides_change = false) {
    Cells cells{std::move(label), "-", "-", "-", "-"};
    if (prediction) {
      if (baseline_ == 0) baseline_ = prediction->step_s;
      cells = {cells[0], fmt::format("{:#.4g}", prediction->step_s),
               fmt::format("{:+.1f}%", 100 * ((prediction->step_s / baseline_) - 1)),
               fmt::format("{:.0f}", prediction->tflops), fmt::format("{:.1f}", prediction->peak_gib())};
      if (hides_change && cells[2].substr(1) == "0.0%") cells[2] = "not modelled";
      bands_.push_back(prediction->band);
    }
    for (const Id size : {job.mesh.tp, job.mesh.cp, job.pp, job.vp(), job.mesh.dp, job.batch.micro}) {
      cells.push_back(std::to_string(size));
    }
    if (has_experts_) {
      cells.insert(cells.end(), {std::to_string(job.mesh.ep), std::to_string(job.mesh.etp),
                                 job.schedule.combined ? "yes" : "-"});
    }
    cells.push_back(recompute_text(job.recompute));
    if (job.batch.token_budget > 0) cells[batch_column] = "-";
    savings_.push_back(saving_text(job));
    rows_.push_back(std::move(cells));
  }

  std::string text() const {
    std::vector<Cells> rows = rows_;
    if (std::ranges::count(savings_, "") == std::ssize(savings_)) return aligned(rows);
    rows[0].emplace_back("with");
    for (const Id i : ids(count(savings_))) rows[i + 1].push_back(savings_[i].empty() ? "-" : savings_[i]);
    return aligned(rows);
  }

  std::string band_text() const {
    if (bands_.empty()) return {};
    const auto [least, most] = std::ranges::minmax(bands_, {}, &ErrorBand::step_s);
    const std::string widths = std::lround(100 * least.step_s) == std::lround(100 * most.step_s)
                                   ? ""
                                   : fmt::format("{:.0f} to ", 100 * least.step_s);
    return fmt::format("Four real runs in five lie within {}{:.0f}% of such times.\n", widths,
                       100 * most.step_s);
  }

 private:
  static constexpr std::size_t batch_column = 10;

  std::vector<std::string> savings_;
  std::vector<ErrorBand> bands_;
  bool has_experts_;
  double baseline_ = 0;
  std::vector<Cells> rows_;
};

std::string headed_findings(const std::string& heading, const Findings& findings, const Screen& screen) {
  const std::string text = findings_text(findings, "", screen);
  return text.empty() ? "" : fmt::format("{}\n{}\n", styled(printable(heading), "1;4", screen), text);
}

std::string rejections_text(const plan::Result& result, const Gpu& gpu) {
  using enum plan::Reason;
  const plan::Rejections& rejections = result.rejections;
  std::string text;
  const auto add = [&](plan::Reason reason, const std::string& why) {
    if (rejections[reason] > 0) text += fmt::format("{:>9}  {}\n", rejections[reason], why);
  };
  add(memory, fmt::format("need more than {:.1f} GiB, whatever they recompute", gpu.usable_gib()));
  add(bound, "cannot beat these, by their lower bounds");
  add(slower, "were simulated, and are slower");
  add(untimed, fmt::format("were left for lack of time; none takes less than {:.4g} s",
                           result.untimed_bound_s.value_or(0)));
  add(refused, "are refused by Megatron");
  add(fault, "fail verification");
  std::vector<std::pair<std::string, std::uint64_t>> causes(rejections.causes.begin(),
                                                            rejections.causes.end());
  std::ranges::stable_sort(causes, std::greater(), [](const auto& cause) { return cause.second; });
  for (const auto& [cause, number] : causes | std::views::take(3)) {
    text += fmt::format("{:11}as in: {}\n", "", printable(cause));
  }
  return text.empty() ? "" : "Of the other layouts:\n" + text + "\n";
}

}  // namespace

std::string model_text(const app::LoadedJob& loaded) {
  const Job& job = loaded.job;
  const double billions = kinds::parameters(job.shape) / 1e9;
  const std::string model = !job.shape.is_known()
                                ? plural(job.shape.layers, "layer")
                                : fmt::format("{:.{}g} B parameters{}", billions, billions < 999.5 ? 3 : 4,
                                              job.shape.vocab == 0 ? " and an embedding" : "");
  const bool has_odd_nodes = job.node_gpus > 0 && job.node_gpus < job.gpus &&
                             job.node_gpus != (loaded.gpu ? loaded.gpu->node_gpus : 8);
  return fmt::format("{} on {} {}{}, {} of {} tokens a step", model, job.gpus,
                     loaded.gpu ? loaded.gpu->name : "GPUs",
                     has_odd_nodes ? fmt::format(" ({} to a node)", plural(job.node_gpus, "GPU")) : "",
                     plural(job.batch.global, "sequence"), job.batch.seq);
}

std::string job_text(const app::LoadedJob& loaded, const Screen& screen) {
  const Job& job = loaded.job;
  const Mesh& mesh = job.mesh;
  const std::string layout =
      fmt::format("{}; tp {}, cp {}, pp {}, vp {}, ep {}, dp {}; {} of {}", job.schedule_name(), mesh.tp,
                  mesh.cp, job.pp, job.vp(), mesh.ep, mesh.dp, plural(job.microbatches(), "microbatch"),
                  job.batch.token_budget > 0 ? fmt::format("{:.0f} tokens", job.microbatch_tokens())
                                             : std::to_string(job.batch.micro));
  const std::string rounds = job.batch.rounds > 1 ? fmt::format(", {} times a step", job.batch.rounds) : "";
  return labelled("job", model_text(loaded), screen) + labelled("framework", training_text(job), screen) +
         labelled("layout", job.refusals.empty() ? layout + rounds : "", screen) +
         omissions_text(loaded, screen);
}

std::string ranks_text(const Job& job, const Summary& summary, const Prediction& prediction) {
  std::vector<Cells> rows{{"rank", "compute", "traffic", "idle"}};
  for (const auto& [kind, bytes] : Memory().by_kind()) rows[0].emplace_back(kind);
  rows[0].emplace_back("peak GiB");
  const auto share = [&](double ms) {
    return fmt::format("{:.1f}%", 100 * std::max(ms, 0.0) / summary.makespan);
  };
  for (const RankSummary& rank : summary.ranks) {
    if (rank.rank % job.mesh.width() != 0) continue;
    const Memory& peak = prediction.peaks[rank.rank / job.mesh.width()];
    const double exposed = rank.communication.exposed;
    Cells& cells = rows.emplace_back(Cells{std::to_string(rank.rank), share(rank.busy), share(exposed),
                                           share(summary.makespan - rank.busy - exposed)});
    for (const auto& [kind, bytes] : peak.by_kind()) cells.push_back(fmt::format("{:.1f}", bytes / gib));
    cells.push_back(fmt::format("{:.1f}", peak.total() / gib));
  }
  return aligned(rows) + "Each row is a pipeline rank. Traffic is the part that no compute hides.\n";
}

std::string prediction_text(const app::LoadedJob& loaded, const Gpu& gpu, const Prediction& prediction,
                            const Screen& screen) {
  const Job& job = loaded.job;
  const ErrorBand& band = prediction.band;
  const double step = prediction.step_s;
  const double peak = prediction.peak_gib();
  return labelled("step",
                  fmt::format("{:#.4g} s ({:#.3g} to {:#.3g}), bound by the {}{}", step,
                              step / (1 + band.step_s), step / (1 - band.step_s),
                              band.bound_by == Bottleneck::gpu ? "GPU" : name(band.bound_by),
                              beside_measured(step, loaded.measured.step_s, "s")),
                  screen) +
         labelled("each GPU",
                  fmt::format("{:.0f} TFLOP/s, {:.0f} tokens/s", prediction.tflops,
                              job.step_tokens().total / step / job.gpus),
                  screen) +
         labelled("peak memory",
                  fmt::format("{:.1f} GiB ({:.1f} to {:.1f}) of {:g}{}", peak, peak / (1 + band.peak_gib),
                              peak / (1 - band.peak_gib), gpu.memory_gib,
                              beside_measured(peak, loaded.measured.peak_gib, "GiB")),
                  screen);
}

std::string text_of(const app::JobComparison& comparison, const Screen& screen) {
  const auto has_experts = [](const app::JobRow& row) { return row.loaded.job.shape.experts.number > 0; };
  LayoutTable table("job", std::ranges::any_of(comparison.rows, has_experts));
  app::LoadedJob all = comparison.rows.front().loaded;
  std::string text;
  std::string names;
  for (const Id i : ids(count(comparison.rows))) {
    const auto& [label, loaded, runtime, findings, prediction, picture] = comparison.rows[i];
    text += headed_findings(label, findings, screen);
    table.add(fmt::format("{} {}", i + 1, name(findings.verdict())), loaded.job, prediction,
              !comparison.unmodelled_changes(comparison.rows[i]).empty());
    names += labelled(
        std::to_string(i + 1),
        label + (prediction ? beside_measured(prediction->step_s, loaded.measured.step_s, "s") : ""), screen);
    if (i == 0 || training_text(loaded.job) != training_text(comparison.rows[i - 1].loaded.job)) {
      names += labelled("", training_text(loaded.job), screen);
    }
    for (const std::string& flag : loaded.job.not_modelled) {
      if (std::ranges::count(all.job.not_modelled, flag) == 0) all.job.not_modelled.push_back(flag);
    }
  }
  return text + table.text() + "\n" + names + omissions_text(all, screen) + table.band_text();
}

std::string text_of(const app::PlanResult& planning, const Screen& screen) {
  const Gpu gpu = planning.loaded.gpu.value_or(Gpu());
  const std::vector<plan::Plan>& plans = planning.result.plans;
  std::string text = labelled("job", model_text(planning.loaded), screen) +
                     labelled("framework", training_text(planning.loaded.job), screen) +
                     omissions_text(planning.loaded, screen) + "\n";
  if (plans.empty()) {
    return text + rejections_text(planning.result, gpu) + findings_text(planning.findings, "", screen);
  }

  LayoutTable table("plan", planning.result.job.shape.experts.number > 0);
  if (const auto& own = planning.own) {
    table.add(own->findings.verdict() == Verdict::ok
                  ? "yours"
                  : fmt::format("yours, {}", name(own->findings.verdict())),
              own->loaded.job, own->prediction);
  }
  std::string flags;
  for (const Id i : ids(count(plans))) {
    const bool ties = std::ranges::count(plans, plans[i].place, &plan::Plan::place) > 1;
    table.add(fmt::format("{}{}", i + 1, ties ? fmt::format(" ={}", plans[i].place) : ""), plans[i].job,
              plans[i].prediction);
    // Flags stay on one line, to be pasted.
    flags += fmt::format("{}: {}\n", i + 1, printable(plans[i].flags));
    if (const auto warnings = plans[i].findings.listed(); !warnings.empty()) {
      flags += fmt::format("   warning[{}]: {}\n", name(warnings.front().rule),
                           printable(warnings.front().message));
    }
  }
  text += table.text() + fmt::format("Each plan is verified, and fits. =N marks a tie with plan N.\n{}\n",
                                     table.band_text());
  text += rejections_text(planning.result, gpu);
  if (!planning.model_flags.empty()) {
    text += fmt::format("Megatron's flags for every plan:\n{}\n\n", printable(planning.model_flags));
  }
  const std::string heading = planning.replaced.empty() ? "Each plan's own flags:"
                                                        : fmt::format("Each plan's flags, in place of {}:",
                                                                      enumerate(planning.replaced, "and"));
  return text + hanging("", heading, 1, screen).substr(1) + flags +
         "Set CUDA_DEVICE_MAX_CONNECTIONS to 32 with the EP overlap or FSDP, and otherwise to 1 with tp or "
         "cp.\n" +
         findings_text(planning.findings, "", screen);
}

}  // namespace pipevet::report
