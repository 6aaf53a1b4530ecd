#include "schedules/job/schedule.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "schedules/base/limits.h"
#include "schedules/base/text.h"
#include "schedules/families/catalog.h"
#include "schedules/families/megatron/megatron.h"
#include "schedules/layers/expand.h"

namespace pipevet {
namespace {

megatron::Settings schedule_settings_of(const Job& job) {
  const ScheduleChoice& choice = job.schedule;
  const bool interleaved = job.vp() > 1;
  const bool overlap = interleaved && choice.overlap_p2p;
  return {.pp = job.pp,
          .vp = job.vp(),
          .microbatches = job.microbatches(),
          .group = choice.microbatch_group.value_or(job.pp),
          .interleaved = interleaved,
          .combined = choice.combined,
          .overlap = overlap,
          .batched = !overlap && choice.batch_p2p,
          .flush = choice.overlap_warmup_flush,
          .ucc = choice.ucc,
          .announce_shapes = job.batch.variable_lengths || choice.announce_shapes ||
                             megatron::has_standalone_mtp(job.layout, job.pp),
          .grad_reduce = megatron::timing_of(job.overlap.grad_reduce, choice.align_grad_reduce),
          .param_gather = megatron::timing_of(job.overlap.param_gather && !job.gathers_layers(),
                                              choice.align_param_gather),
          .release = choice.release};
}

Request family_request_of(const Job& job, const Releases& releases = {}) {
  return {std::string(job.schedule.family), job.pp, job.vp(), job.microbatches(), {}, {releases.torch}};
}

std::vector<Refusal> schedule_refusals_of(const Job& job) {
  if (!job.schedule.family.empty()) {
    const auto refusals = family_named(job.schedule.family).refusals;
    return refusals == nullptr ? std::vector<Refusal>() : refusals(family_request_of(job));
  }
  const bool experts = job.shape.experts.number > 0;
  return megatron::refusals_of(
      schedule_settings_of(job),
      {.expert_parallel = job.mesh.ep > 1,
       .allgather_dispatcher = experts && job.dispatcher == Dispatcher::allgather,
       .half_precision = job.precision.value == 2,
       .recomputes_layers = job.recompute.method != Recompute::selective,
       .mtp_layers = job.shape.mtp_layers,
       .delay_wgrad = job.schedule.delay_wgrad,
       .early_release = job.schedule.early_release,
       .distributed_optimizer = job.shards_optimizer(),
       .overlap_grad_reduce = job.overlap.grad_reduce,
       // Only Megatron-LM's parser asks for anything beside the overlapped gather.
       .overlap_param_gather = job.overlap.param_gather && job.framework.uses_megatrons_parser,
       .variable_lengths = job.batch.variable_lengths,
       .experts_lack_sequence_parallel = experts && job.mesh.tp > 1 && !job.sequence_parallel,
       .from_command_line = job.framework.uses_megatrons_parser});
}

Model layers_model_of(const Job& job, const Program& passes, bool optimizer_step) {
  return {.stages = job.shape.stages(job.layout),
          .mesh = job.mesh,
          .two_streams = job.schedule.combined,
          .delay_wgrad = job.schedule.delay_wgrad,
          .early_release = job.schedule.early_release,
          .sequence_parallel = job.sequence_parallel,
          .tied_embedding = job.shape.tied,
          .distributed_optimizer = job.shards_optimizer(),
          .per_token_loss = job.batch.per_token_loss,
          .optimizer_step = optimizer_step,
          .gathers_early = job.overlap.param_gather || job.gathers_layers() || passes.has(Op::unshard),
          .gathers_layers = job.gathers_layers(),
          .reduces_layers = job.reduces_layers()};
}

/// Makes one of the schedule's remedies, and says whether it could. A change of the mesh, the stages or the
/// model changes much else, so it is no remedy on its own.
bool apply_remedy(const Edit& remedy, Job& job) {
  const std::map<std::string_view, bool*> switches{
      {"overlap_p2p_comm", &job.schedule.overlap_p2p},
      {"overlap_p2p_comm_warmup_flush", &job.schedule.overlap_warmup_flush},
      {"delay_wgrad_compute", &job.schedule.delay_wgrad},
      {"ep_overlap_early_attn_memory_release", &job.schedule.early_release},
      {"overlap_grad_reduce", &job.overlap.grad_reduce},
      {"overlap_param_gather", &job.overlap.param_gather},
      {"sequence_parallel", &job.sequence_parallel}};
  const auto& [key, value] = remedy;
  const std::uint64_t number = parse_number<Id>(value).value_or(0);
  const std::uint64_t sequences = number * job.batch.micro * job.mesh.dp * job.batch.rounds;
  if (const auto found = switches.find(key); found != switches.end()) {
    *found->second = value == "true";
  } else if (key == "microbatches" && job.batch.token_budget == 0 && sequences <= limits::job_size.most) {
    job.batch.global = static_cast<Id>(sequences);
  } else if (key == "microbatch_group_size_per_vp_stage") {
    job.schedule.microbatch_group = static_cast<Id>(number);
  } else if (key == "schedule" && value == "combined") {
    job.schedule.combined = true;
  } else if (key == "use_distributed_optimizer") {
    job.sharding = Sharding::optimizer;
  } else if (key == "moe_token_dispatcher_type") {
    job.dispatcher = Dispatcher::alltoall;
  } else if (key == "bf16") {
    job.precision = {};
  } else if (key == "recompute_granularity") {
    job.recompute = {};
  } else {
    return false;
  }
  return true;
}

Finding explain_to_user(const Job& job, const Refusal& refusal) {
  const auto spelling = [&](const Edit& remedy) {
    Job changed = job;
    const auto& flags = job.framework.remedy_flags;
    return flags != nullptr && apply_remedy(remedy, changed) ? flags(job, remedy) : "";
  };
  return explain(refusal, spelling, [&](std::span<const Edit> remedies) {
    Job changed = job;
    for (const Edit& remedy : remedies) apply_remedy(remedy, changed);
    return schedule_refusals_of(changed);
  });
}

/// A job's user changes a setting, and not the order of its steps.
std::string hang_hint_of(const Job& job) {
  if (!job.schedule.overlap_warmup_flush || job.framework.remedy_flags == nullptr) return {};
  return fmt::format("the early receives come from the warm-up flush; it works with `{}`",
                     job.framework.remedy_flags(job, {"overlap_p2p_comm_warmup_flush", "false"}));
}

Program passes_program(const Job& job, const Releases& releases, Id microbatches) {
  if (!job.schedule.family.empty()) {
    Request request = family_request_of(job, releases);
    request.microbatches = microbatches;
    return build_schedule(request).program.value_or(Program());
  }
  megatron::Settings settings = schedule_settings_of(job);
  settings.microbatches = microbatches;
  settings.waits_before_free = releases.waits_before_free();
  return megatron::program_of(settings);
}

std::optional<Period> job_period(const Job& job) {
  if (!job.batch.lengths.empty()) return std::nullopt;
  if (!job.schedule.family.empty()) return period_of(family_request_of(job));
  return megatron::period_of(schedule_settings_of(job));
}

Program job_program(const Job& job, const JobProgramOptions& options, Id microbatches) {
  const Program passes = passes_program(job, options.releases, microbatches);
  Program program = expand_layers(passes, layers_model_of(job, passes, options.optimizer_step));
  program.releases = options.releases;
  if (options.unfolded && program.folded) program = unfold(program);
  program.source =
      fmt::format(R"({{"pipevet":"a {} job: {}, pp {}, vp {}, {}"}})", job.framework.name,
                  job.schedule_name(), job.pp, job.vp(), plural(job.microbatches(), "microbatch"));
  return program;
}

}  // namespace

std::vector<Finding> refusals_of(const Job& job) {
  if (!job.refusals.empty()) return job.refusals;
  std::vector<Finding> errors;
  for (const Refusal& refusal : schedule_refusals_of(job)) {
    if (refusal.effect != Refusal::advisory) errors.push_back(explain_to_user(job, refusal));
  }
  return errors;
}

Program whole_pass_program_of(const Job& job, const Releases& releases) {
  limits::check_pipeline(job.layout.size(), job.microbatches());
  return passes_program(job, releases, job.microbatches());
}

BuiltProgram schedule_of(const Job& job, const JobProgramOptions& options) {
  BuiltProgram built{.findings = job.refusals};
  if (job.refusals.empty()) {
    const std::uint64_t stages = job.layout.size();
    limits::check_pipeline(stages, job.microbatches());
    limits::steps.check(most_steps_of_a_layer * (stages + job.shape.layers + job.shape.mtp_layers) *
                        job.microbatches() * 2);
    const std::vector<Refusal> refusals = schedule_refusals_of(job);
    if (std::ranges::find(refusals, Refusal::unbuildable, &Refusal::effect) == refusals.end()) {
      const std::string hang_hint = refusals.empty() ? hang_hint_of(job) : "";
      built = shortened(job.microbatches(), options.shortens ? job_period(job) : std::nullopt,
                        [job, options, hang_hint](Id microbatches) {
                          return BuiltProgram{.program = job_program(job, options, microbatches),
                                              .hang_hint = hang_hint};
                        });
    }
    for (const Refusal& refusal : refusals) built.findings.push_back(explain_to_user(job, refusal));
  }
  std::ranges::copy(job.warnings, std::back_inserter(built.findings));
  return built;
}

}  // namespace pipevet
