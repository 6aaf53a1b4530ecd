#include "tools/api/plan.h"

#include <fmt/core.h>

#include "schedules/job/megatron/adapter.h"

namespace pipevet::app {
namespace {

/// Adds the file's own layout. The plans need none of it, so one that cannot be read is only a warning.
void add_own_layout(PlanResult& planning, JobSource source, const PlanRequest& request) {
  source.flags = plan::without_searched(source.flags);
  try {
    planning.own = job_row(request.input.file.value_or(""), source.input(), {request.runtime});
  } catch (const InvalidInput& error) {
    planning.findings.add({Rule::ignored_input, Severity::warning,
                           fmt::format("its own layout is not timed: {}", error.what())});
  }
}

/// The release that is known, or else the one that has least against the job's flags.
const MegatronRelease& release_for(const JobSource& source, const megatron::Arguments& arguments) {
  if (const MegatronRelease* known = source.releases().megatron) return *known;
  try {
    return *megatron::job_under(nullptr, arguments).job.schedule.release;
  } catch (const InvalidInput&) {
    return default_megatron_release();  // A job that is to be planned need not be whole.
  }
}

/// The arguments to plan. Plans are Megatron's, so the job of a trainer that is not built on it gives only
/// its model and its batch.
megatron::Arguments planned_arguments(const JobSource& source) {
  megatron::Arguments arguments = source.arguments();
  if (arguments.trainer->complete != nullptr) {
    arguments.set("global_batch_size", {std::to_string(source.job_of(arguments).job.batch.global)});
    arguments.trainer = &megatron::megatron_lm;
    const megatron::Arguments own = arguments;
    for (const auto& [name, argument] : own.all()) {
      const megatron::KnownArgument* known = megatron::known_argument(name);
      if (known == nullptr || known->treatment == megatron::Treatment::foreign) arguments.erase(name);
    }
    arguments.erase("cp_comm_type");
  }
  arguments.release = &release_for(source, arguments);
  return arguments;
}

/// The job without any parallelism. Throws IncompleteJob for whatever a plan cannot choose itself.
Job unplanned_job(const JobSource& source, const megatron::Arguments& arguments) {
  megatron::Arguments rest = plan::without_searched(arguments);
  rest.set("micro_batch_size", {"1"});
  Needs needs{.vocabulary = true, .global_batch = true};
  Job job;
  try {
    job = megatron::job_of(rest);
  } catch (const InvalidInput& error) {
    require_complete(rest, source.file, source.file_name, needs, &error);
    throw;
  }
  needs.vocabulary = job.shape.is_known();
  require_complete(rest, source.file, source.file_name, needs, nullptr);
  return job;
}

}  // namespace

PlanResult find_plans(const PlanRequest& request, Files& files) {
  InputRequest input = request.input;
  input.needs_no_program = true;
  const JobSource source(input, source_of(input, files), files);
  if (!source.gpu) throw InvalidInput("to plan a job, give --gpu");
  if (source.lengths) throw InvalidInput("plans are for sequences of full length; `sim` takes their lengths");
  const Gpu& gpu = *source.gpu;
  const JobFile& file = source.file;
  const megatron::Arguments arguments = planned_arguments(source);
  const Runtime runtime = runtime_on(source.releases().torch, request.runtime.value_or(Runtime()));
  plan::Result result{unplanned_job(source, arguments)};
  if (result.job.shape.is_known())
    result = plan::find_plans(arguments, source.flags, gpu, {runtime}, {.unrolls = request.input.unroll});

  LoadedJob loaded{result.plans.empty() ? result.job : result.plans.front().job,
                   {},
                   file.assumed,
                   gpu,
                   source.releases(),
                   source.calibration};
  std::ranges::copy(loaded.job.assumed, std::back_inserter(loaded.assumed));
  const bool changes_trainer = arguments.trainer != file.arguments.trainer;
  if (changes_trainer) {
    loaded.assumed.push_back(
        fmt::format("the plans are for Megatron, with the model and the batch of this {} job",
                    file.arguments.trainer->name));
  }
  PlanResult planning{std::move(result), std::move(loaded), runtime};
  for (const Finding& finding : file.findings) planning.findings.add(finding);
  if (!planning.result.job.shape.is_known()) {
    planning.findings.add(unpriced(planning.result.job));
    return planning;
  }
  if (planning.result.plans.empty()) planning.findings.add(plan::no_plan(planning.result, gpu));
  if (file.is_model || changes_trainer) {
    planning.model_flags = plan::model_flags_of(arguments);
    const ModelExtras& extras = arguments.extras;
    if (extras.vision || extras.post_norms || extras.chunked || extras.global_head_dim > 0) {
      planning.loaded.assumed.emplace_back(
          "the trainer builds the model from its config, since Megatron's flags describe only part of it");
    }
  } else {
    planning.replaced = plan::replaced_flags(file.arguments);
  }
  if (!file.is_model && file.arguments.names("micro_batch_size")) add_own_layout(planning, source, request);
  return planning;
}

}  // namespace pipevet::app
