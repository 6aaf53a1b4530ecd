// Bounds every layout, and simulates them in the order of their bounds until no other can make the table.

#include "sim/plan/plan.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <list>

#include "sim/parallel.h"
#include "sim/steady/steady.h"

namespace pipevet::plan {
namespace {

/// Simulated at once. It is fixed, so that the number of threads changes nothing.
constexpr std::size_t batch_size = 16;

using FamilyKey = decltype(Candidate().family());

struct Timed {
  Candidate candidate;
  double step_s = never;
  Reason reason = Reason::slower;
  std::string cause{};
};

bool is_error(const Finding& finding) { return finding.severity == Severity::error; }

class Planner {
 public:
  Planner(const Space& space, const Gpu& gpu, const Checks& checks, const Effort& effort)
      : space_(space), gpu_(gpu), checks_(checks), effort_(effort), result_{space.job()} {}

  Result run() && {
    enumerate_candidates();
    for (auto batch = next_batch(); !batch.empty(); batch = next_batch()) {
      for_each_in_parallel(count(batch), effort_.threads, [&](Id i) { simulate(batch[i]); });
      for (Timed& timed : batch) record(std::move(timed));
    }
    for (const Candidate& candidate : waiting_) {
      const bool open = candidate.bound_s < time_to_beat(candidate);
      ++result_.rejections[open ? Reason::untimed : Reason::bound];
      if (open && !result_.untimed_bound_s) result_.untimed_bound_s = candidate.bound_s;
    }
    verify_best();
    return std::move(result_);
  }

 private:
  void enumerate_candidates() {
    const std::vector<Sizes> all = space_.all_sizes();
    std::vector<std::vector<Candidate>> found(all.size());
    std::vector<Rejections> rejections(all.size());
    for_each_in_parallel(count(all), effort_.threads,
                         [&](Id i) { found[i] = space_.candidates(all[i], rejections[i]); });
    for (const Id i : ids(count(all))) {
      std::ranges::move(found[i], std::back_inserter(waiting_));
      result_.rejections.add(rejections[i]);
    }
    waiting_.sort([](const Candidate& a, const Candidate& b) { return a.bound_s < b.bound_s; });
  }

  /// A layout is shown only if it is the best of its family, and that family is among the best.
  double time_to_beat(const Candidate& candidate) const {
    const auto own = best_.find(candidate.family());
    return std::min(last_place_, own == best_.end() ? never : own->second.step_s);
  }

  /// One of each family, so that the rest of it may be pruned before the next batch.
  std::vector<Timed> next_batch() {
    const Job& job = space_.job();
    std::vector<Timed> batch;
    std::set<FamilyKey> families;
    for (auto next = waiting_.begin(); next != waiting_.end() && next->bound_s < last_place_;) {
      // The effort may be exceeded for as long as there is nothing to show.
      const bool spent = spent_ >= effort_.layer_passes && (!best_.empty() || !batch.empty());
      if (spent || batch.size() == batch_size) break;
      if (next->bound_s >= time_to_beat(*next) || !families.insert(next->family()).second) {
        ++next;
        continue;
      }
      const Sizes& s = next->sizes;
      const double sequences = std::max<double>(s.micro_batch, job.batch.token_budget * s.cp / job.batch.seq);
      const double microbatches = 1.0 * job.batch.global * s.tp * s.cp * s.pp / job.gpus / sequences;
      spent_ += microbatches * (job.shape.layers + (s.pp * next->vp));
      batch.push_back({std::move(*next)});
      next = waiting_.erase(next);
    }
    return batch;
  }

  void simulate(Timed& timed) const {
    const Job job = space_.job_of(timed.candidate);
    const BuiltProgram schedule = timed_schedule_of(job, !effort_.unrolls);
    if (const auto refusal = std::ranges::find_if(schedule.findings, is_error);
        !schedule.program || refusal != schedule.findings.end()) {
      timed.reason = Reason::refused;
      timed.cause = refusal->message;
      return;
    }
    const JobCosts costs(job, gpu_);
    const Report report = steady::timed(schedule, checks_.runtime, costs);
    if (!report.analysis->timeline.complete) {
      timed.reason = Reason::fault;
      timed.cause = "it hangs";
    } else if (const Prediction prediction = predict(report, costs, gpu_);
               prediction.peak_gib() > gpu_.usable_gib()) {
      timed.reason = Reason::memory;
    } else {
      timed.step_s = prediction.step_s;
    }
  }

  void reject(Reason reason, const std::string& cause = {}) {
    ++result_.rejections[reason];
    if (!cause.empty()) ++result_.rejections.causes[cause];
  }

  void record(Timed timed) {
    if (timed.step_s == never) return reject(timed.reason, timed.cause);
    const auto [own, is_new] = best_.try_emplace(timed.candidate.family(), timed);
    if (!is_new) reject(Reason::slower);
    if (timed.step_s < own->second.step_s) own->second = std::move(timed);
    if (best_.size() >= effort_.plans) last_place_ = ranking()[effort_.plans - 1]->step_s;
  }

  std::vector<const Timed*> ranking() const {
    std::vector<const Timed*> all;
    all.reserve(best_.size());
    for (const auto& [family, timed] : best_) all.push_back(&timed);
    std::ranges::stable_sort(all, {}, &Timed::step_s);
    return all;
  }

  void verify_best() {
    std::vector<const Timed*> best = ranking();
    for (; best.size() > effort_.plans; best.pop_back()) reject(Reason::slower);
    std::vector<std::optional<Plan>> plans(best.size());
    for_each_in_parallel(count(best), effort_.threads, [&](Id i) {
      const Job job = space_.job_of(best[i]->candidate);
      const BuiltProgram schedule = timed_schedule_of(job, !effort_.unrolls);
      const Forecast forecast(schedule, job, gpu_, checks_);
      plans[i] = {job, fmt::to_string(fmt::join(space_.flags_of(best[i]->candidate), " ")),
                  forecast.prediction.value_or(Prediction()), forecast.report.findings};
    });
    std::vector<Plan>& shown = result_.plans;
    for (std::optional<Plan>& plan : plans) {
      if (!plan) continue;
      if (plan->findings.verdict() != Verdict::ok) {
        reject(Reason::fault, plan->findings.listed().front().message);
        continue;
      }
      shown.push_back(std::move(*plan));
    }
  }

  const Space& space_;
  const Gpu& gpu_;
  const Checks& checks_;
  const Effort& effort_;
  Result result_;
  std::list<Candidate> waiting_;  ///< By rising bound.
  std::map<FamilyKey, Timed> best_;
  double last_place_ = never;
  double spent_ = 0;
};

/// A way to save memory that costs time, and so is tried only if nothing fits without it.
struct LastResort {
  std::string_view name;  ///< The argument that turns it on.
  std::string_view flags;
};

constexpr LastResort distributed_optimizer{"use_distributed_optimizer", "--use-distributed-optimizer"};
constexpr LastResort fsdp{"use_megatron_fsdp",
                          "--use-megatron-fsdp --data-parallel-sharding-strategy optim_grads_params"};
constexpr LastResort offload{
    "optimizer_cpu_offload",
    "--optimizer-cpu-offload --optimizer-offload-fraction 1 --use-precision-aware-optimizer"};

/// Adds the plans that some last resorts allow, each by itself, unless the job has them or is pinned.
void try_resorts(std::initializer_list<LastResort> resorts, const Arguments& arguments,
                 const Arguments& pinned, const std::function<Result(Arguments)>& search, Result& result) {
  if (!result.plans.empty() || result.rejections[Reason::memory] == 0) return;
  const bool is_sharded = result.job.shards_optimizer();
  for (const auto& [name, flags] : resorts) {
    bool cannot = result.job.offload.optimizer == 1;
    if (name == fsdp.name) cannot = !arguments.trainer->has_fsdp || megatron::uses_fsdp(arguments);
    if (name == distributed_optimizer.name) cannot = is_sharded;
    if (cannot || pinned.names(name) || (!is_sharded && pinned.names(distributed_optimizer.name))) continue;
    Arguments added = megatron::defaults_of(flags);
    if (!is_sharded) added.override_with(megatron::defaults_of(distributed_optimizer.flags));
    if (name == fsdp.name && arguments.trainer->uses_parser) added.set("ckpt_format", {"fsdp_dtensor"});
    Result found = search(std::move(added));
    std::ranges::move(found.plans, std::back_inserter(result.plans));
    result.rejections.add(found.rejections);
    if (found.untimed_bound_s)
      result.untimed_bound_s = std::min(*found.untimed_bound_s, result.untimed_bound_s.value_or(never));
  }
}

/// Keeps the fastest plans, and gives those that the cost model cannot tell apart one place.
void place(Result& result, const Gpu& gpu, Id most) {
  std::vector<Plan>& plans = result.plans;
  std::ranges::stable_sort(plans, {}, [](const Plan& plan) { return plan.prediction.step_s; });
  for (; plans.size() > most; plans.pop_back()) ++result.rejections[Reason::slower];
  Id leader = 0;
  for (const Id i : ids(count(plans))) {
    const Prediction& ahead = plans[leader].prediction;
    const double tie = gpu.mean_error > 0 ? gpu.mean_error : ahead.band.step_s;
    if (plans[i].prediction.step_s > ahead.step_s * (1 + tie)) leader = i;
    plans[i].place = leader + 1;
  }
}

}  // namespace

Result find_plans(const Arguments& arguments, const Arguments& pinned, const Gpu& gpu, const Checks& checks,
                  const Effort& effort) {
  const auto search = [&](Arguments added) {
    const Space space(arguments, pinned, gpu, std::move(added));
    return Planner(space, gpu, checks, effort).run();
  };
  Result result = search({});
  try_resorts({distributed_optimizer}, arguments, pinned, search, result);
  try_resorts({fsdp, offload}, arguments, pinned, search, result);
  place(result, gpu, effort.plans);
  return result;
}

Finding no_plan(const Result& result, const Gpu& gpu) {
  const Job& job = result.job;
  const Rejections& rejections = result.rejections;
  if (rejections.leanest.empty() || rejections[Reason::fault] > 0) {
    const bool unproved = std::ranges::count(job.warnings, Rule::undecided, &Finding::rule) > 0;
    return {.rule = unproved ? Rule::undecided : Rule::config,
            .severity = unproved ? Severity::warning : Severity::error,
            .message = fmt::format("no layout of this job on {} GPUs is both taken by Megatron and verified",
                                   job.gpus)};
  }
  const bool unsure = !job.memory_savers.empty();
  return {.rule = unsure ? Rule::undecided : Rule::out_of_memory,
          .severity = unsure ? Severity::warning : Severity::error,
          .message = fmt::format(
              "nothing fits: the leanest layout needs {:.1f} GiB, and {} can spare {:.1f} of its {:g}",
              rejections.least_gib, gpu.name, gpu.usable_gib(), gpu.memory_gib),
          .details = {rejections.leanest},
          .hint = "it takes more GPUs, or larger ones"};
}

}  // namespace pipevet::plan
