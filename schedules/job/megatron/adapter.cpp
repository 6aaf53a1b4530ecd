#include "schedules/job/megatron/adapter.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "schedules/base/limits.h"
#include "schedules/base/text.h"
#include "schedules/families/request.h"
#include "schedules/job/megatron/batches.h"
#include "schedules/job/megatron/kernels.h"
#include "schedules/job/megatron/memory.h"
#include "schedules/job/megatron/model.h"
#include "schedules/job/megatron/refusals.h"
#include "schedules/job/megatron/stages.h"
#include "schedules/job/megatron/unmodelled.h"

namespace pipevet::megatron {
namespace {

/// A custom recipe is priced like the one that scales each tensor.
Fp8Recipe fp8_recipe_of(const Arguments& arguments) {
  const std::string name =
      arguments.choice("fp8_recipe", {"delayed", "tensorwise", "blockwise", "mxfp8", "custom"});
  if (name == "delayed") return Fp8Recipe::delayed;
  if (name == "blockwise") return Fp8Recipe::blockwise;
  return name == "mxfp8" ? Fp8Recipe::mxfp8 : Fp8Recipe::tensorwise;
}

Precision precision_of(const Arguments& arguments) {
  const auto bytes = [&](const char* name) {
    const std::string type = arguments.choice(name, {"fp32", "bf16", "fp16", "fp8"});
    return parse_number<double>(std::string_view(type).substr(2)).value_or(0) / 8;
  };
  const bool bf16 = arguments.is_on("bf16");
  Precision precision{.fp8 = !arguments.choice("fp8", {"", "e4m3", "hybrid"}).empty()};
  precision.fp8_weights = precision.fp8 && arguments.is_on("fp8_param_gather");
  if (precision.fp8) precision.recipe = fp8_recipe_of(arguments);
  precision.fp16 = !bf16 && arguments.is_on("fp16");
  if (!bf16 && !precision.fp16) return {4, 4, 8, 0, precision.fp8, precision.fp8_weights, precision.recipe};

  const bool wide = bf16 ? !arguments.is_on("grad_reduce_in_bf16") && bytes("main_grads_dtype") == 4
                         : arguments.is_on("accumulate_allreduce_grads_in_fp32");
  precision.gradient = wide ? 4 : 2;
  if (arguments.is_on("use_precision_aware_optimizer")) {
    // A bf16 weight is the upper half of its fp32 original, so only the lower half is kept.
    const double original = bf16 && !precision.fp8_weights ? 2 : bytes("main_params_dtype");
    precision.optimizer = original + bytes("exp_avg_dtype") + bytes("exp_avg_sq_dtype");
  } else if (!wide) {
    precision.gradient_copy = 4;
  }
  return precision;
}

void read_mesh(const Arguments& arguments, Job& job) {
  const auto axis = [&](const char* name, Id otherwise = 1) {
    const Id size = arguments.number(name).value_or(otherwise);
    limits::ranks.check(size);
    return size;
  };
  limits::ranks.check(job.gpus);
  Mesh& mesh = job.mesh;
  mesh = {.tp = axis("tensor_model_parallel_size"),
          .cp = axis("context_parallel_size"),
          .ep = axis("expert_model_parallel_size")};
  mesh.etp = job.shape.experts.number > 0 ? axis("expert_tensor_parallel_size", mesh.tp) : 1;
  job.pp = axis("pipeline_model_parallel_size");
  limits::pipeline_ranks.check(job.pp);
  mesh.dp = std::max<Id>(job.gpus / mesh.tp / mesh.cp / job.pp, 1);
  const auto node = arguments.all().find("node_gpus");
  if (node != arguments.all().end() && node->second.doubt.empty())
    job.node_gpus = arguments.number("node_gpus").value_or(0);
  job.sequence_parallel = arguments.is_on("sequence_parallel") && mesh.tp > 1;
}

ScheduleChoice schedule_choice_of(const Arguments& arguments) {
  return {.combined = arguments.is_on("overlap_moe_expert_parallel_comm"),
          .delay_wgrad = arguments.is_on("delay_wgrad_compute"),
          .early_release = arguments.is_on("ep_overlap_early_attn_memory_release"),
          .microbatch_group = arguments.number("microbatch_group_size_per_vp_stage"),
          .overlap_p2p = arguments.is_on("overlap_p2p_comm", true),
          .batch_p2p = arguments.trainer->batches_p2p,
          .overlap_warmup_flush = arguments.is_on("overlap_p2p_comm_warmup_flush"),
          .align_grad_reduce = arguments.is_on("align_grad_reduce", true),
          .align_param_gather = arguments.is_on("align_param_gather", true),
          .announce_shapes = arguments.is_on("mtp_standalone"),
          .ucc = arguments.choice("pipeline_model_parallel_comm_backend", {"nccl", "ucc"}) == "ucc",
          .release = arguments.release};
}

Overlap overlap_of(const Arguments& arguments) {
  return {.tp = arguments.is_on("tp_comm_overlap"),
          .grad_reduce = arguments.is_on("overlap_grad_reduce"),
          .param_gather = arguments.is_on("overlap_param_gather"),
          .shared_experts = arguments.is_on("moe_shared_expert_overlap")};
}

std::string remedy_flags(const Trainer& trainer, const Job& job, const Edit& edit) {
  if (edit.key == "microbatches") {
    const std::uint64_t sequences =
        std::uint64_t{parse_number<Id>(edit.value).value_or(0)} * job.batch.micro * job.mesh.dp;
    // Any multiple of a number of microbatches that the schedule takes is taken too.
    return trainer.spelled("global_batch_size",
                           std::to_string(std::lcm(sequences, job.batch.unit) / job.batch.unit));
  }
  if (edit.key == "schedule") return trainer.spelled("overlap_moe_expert_parallel_comm", "true");
  if (trainer.notation != Trainer::megatron_flags) return trainer.spelled(edit.key, edit.value);
  if (edit.key == "overlap_p2p_comm")
    return negative_flag_of(edit.key) + (edit.value == "true" ? " left out" : "");
  return edit.value == "false" ? flag_of(edit.key) + " left out" : spelled(edit.key, {edit.value});
}

/// Splits the layers and applies the checks of Megatron-Core, and of Megatron-LM if the trainer uses it.
void complete_under_megatron(const Arguments& arguments, Job& job) {
  std::vector<Finding> layout_refusals;
  job.layout = split_layers(arguments, job.shape, job.pp, layout_refusals);
  for (Finding& finding : validate(job, arguments)) {
    (finding.severity == Severity::error ? job.refusals : job.warnings).push_back(std::move(finding));
  }
  std::ranges::move(layout_refusals, std::back_inserter(job.refusals));
  if (const auto conflict = conflict_of_batches(arguments)) job.warnings.push_back(*conflict);
  if (job.refusals.empty()) job.refusals = refusals_of_other_batches(arguments, job);
}

/// Says what is taken for the parts of a model whose price rests on no measurement, or on the data.
void note_assumptions(Job& job) {
  const Shape& shape = job.shape;
  if (!shape.is_known()) return;
  if (shape.extras.vision) {
    job.assumed.push_back(
        fmt::format("the vision tower makes {} tokens of each sequence, from one image; change that with `-- "
                    "--image-tokens N`",
                    job.batch.image_tokens));
  }
  if (job.mesh.ep > 1 && !job.routing.load) {
    job.assumed.emplace_back(
        "the router spreads tokens about as unevenly as in published runs; if the fullest expert rank always "
        "gets more, give its share with `-- --expert-load FACTOR`");
  }
  std::vector<std::string> kinds;
  for (const auto& [mixer, name] : {std::pair{Mixer::delta_net, "gated delta net"},
                                    {Mixer::mamba, "Mamba-2"},
                                    {Mixer::sparse_attention, "sparse attention"}}) {
    if (shape.has(mixer)) kinds.emplace_back(name);
  }
  if (!kinds.empty()) {
    job.assumed.push_back(
        fmt::format("a price for {} that no measured run has checked", enumerate(kinds, "and")));
  }
}

}  // namespace

Job job_of(const Arguments& arguments) {
  refuse_unreadable(arguments);
  const Trainer& trainer = *arguments.trainer;
  Job job{.framework = {trainer.name, std::bind_front(remedy_flags, std::cref(trainer)), trainer.uses_parser},
          .shape = shape_of(arguments),
          .gpus = required(arguments, "world_size", "number of GPUs; give --gpus N")};
  read_mesh(arguments, job);
  read_batch(arguments, job);
  read_memory_saving(arguments, job);
  job.schedule = schedule_choice_of(arguments);
  job.overlap = overlap_of(arguments);
  job.precision = precision_of(arguments);
  read_kernels(arguments, job);
  (trainer.complete != nullptr ? trainer.complete : complete_under_megatron)(arguments, job);
  list_unmodelled(arguments, job);
  note_assumptions(job);
  for (auto* findings : {&job.refusals, &job.warnings}) {
    for (Finding& finding : *findings) {
      if (finding.rule == Rule::config) finding.message = trainer.respelled(finding.message);
    }
  }
  return job;
}

}  // namespace pipevet::megatron
