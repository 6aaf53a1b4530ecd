// Jobs that use PyTorch's own FSDP2, checkpointing and pipeline schedules, as torchtitan arranges them.

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "schedules/base/limits.h"
#include "schedules/base/text.h"
#include "schedules/families/request.h"
#include "schedules/job/megatron/refusals.h"
#include "schedules/job/trainers/trainers.h"

namespace pipevet::trainers {
namespace {

struct TorchSchedule {
  std::string_view name;    ///< As PyTorch's get_schedule_class takes it, in any case.
  std::string_view family;  ///< The built-in schedule that it is.
  Id least_chunks;
  Id most_chunks;
  Placement placement = Placement::looped;
};

constexpr auto torch_schedules = std::to_array<TorchSchedule>({
    {"1F1B", "torch-1f1b", 1, 1},
    {"GPipe", "torch-gpipe", 1, 1},
    {"Interleaved1F1B", "torch-interleaved", 2, none},
    {"LoopedBFS", "looped-bfs", 2, none},
    {"InterleavedZeroBubble", "interleaved-zb", 2, none},
    {"ZBVZeroBubble", "zbv", 2, 2, Placement::v},
    {"DualPipeV", "torch-dualpipev", 2, 2, Placement::v},
});

class TorchJob {
 public:
  TorchJob(const megatron::Arguments& arguments, Job& job)
      : arguments_(arguments), trainer_(*arguments.trainer), job_(job) {}

  void complete() && {
    // Without expert parallelism, the tensor ranks divide the experts like any other MLP.
    if (job_.mesh.ep == 1 && job_.shape.experts.number > 0) job_.mesh.etp = job_.mesh.tp;
    ignore_megatrons_schedule(arguments_, job_);
    job_.fused_wgrad = false;
    const bool rounds_divide = read_batch();
    job_.refusals = megatron::validate_sizes(job_, arguments_);
    if (job_.refusals.empty() && !rounds_divide) refuse_batch();
    read_sharding();
    if (job_.refusals.empty() && arguments_.names("torch_local_batch_size")) check_titans_mesh();
    read_checkpointing();
    read_pipeline();
  }

 private:
  void refuse(std::initializer_list<std::string_view> names, const std::string& need) {
    job_.refusals.push_back(arguments_.refusal_at(names, fmt::format("{} needs {}", trainer_.name, need)));
  }

  /// torchtitan runs its schedule on a local batch, as often as the global batch takes. Without a pipeline
  /// that batch is one microbatch. Returns whether the sizes divide.
  bool read_batch() {
    const auto local = arguments_.number("torch_local_batch_size");
    if (!local) return true;
    Batch& batch = job_.batch;
    const std::uint64_t round = std::uint64_t{*local} * job_.mesh.dp;
    limits::job_size.check(round);
    if (!arguments_.text("global_batch_size")) batch.global = static_cast<Id>(round);
    if (job_.pp == 1) {
      batch.micro = *local;
      return true;
    }
    batch.rounds = std::max<Id>(static_cast<Id>(batch.global / round), 1);
    job_.framework.remedy_flags = [&trainer = trainer_](const Job& job, const Edit& remedy) {
      const std::uint64_t microbatches = parse_number<Id>(remedy.value).value_or(0);
      return trainer.spelled("torch_local_batch_size", std::to_string(microbatches * job.batch.micro));
    };
    return *local % batch.micro == 0 && batch.global % round == 0;
  }

  void refuse_batch() {
    refuse({"torch_local_batch_size"},
           fmt::format(
               "the local batch, {}, to be a multiple of the microbatch, {}, and the global batch, {}, a "
               "multiple of the local batch x dp",
               arguments_.number("torch_local_batch_size").value_or(0), job_.batch.micro, job_.batch.global));
  }

  /// torchtitan's expert ranks take all context ranks, the tensor ranks unless those divide the experts too,
  /// and some of FSDP's.
  void check_titans_mesh() {
    const auto [tp, cp, dp, ep, etp] = job_.mesh;
    if (job_.batch.seq % (2 * tp * cp) != 0) {
      refuse({"seq_length"},
             fmt::format("the sequence length to be a multiple of 2 x tp x cp = {}", 2 * tp * cp));
    }
    if (ep == 1) return;
    if (etp != 1 && etp != tp)
      return refuse({"expert_tensor_parallel_size"}, "the experts' tensor degree to be 1 or tp");
    const Id taken = etp == tp ? cp : cp * tp;
    const Id most = taken * (dp / job_.fsdp.replicas);
    if (ep % taken != 0 || most % ep != 0) {
      refuse({"expert_model_parallel_size"},
             fmt::format("ep to be a multiple of {} and to divide {}, and it is {}", taken, most, ep));
    }
  }

  void read_shard_groups() {
    const Id ranks = job_.mesh.cp * job_.mesh.dp;
    const auto shards = arguments_.text("torch_shard_degree") == "-1"
                            ? std::nullopt
                            : arguments_.number("torch_shard_degree");
    const auto replicas = arguments_.number("torch_replicate_degree");
    job_.fsdp.replicas = replicas ? *replicas : std::max<Id>(ranks / shards.value_or(ranks), 1);
    if (!job_.refusals.empty()) return;
    if (!replicas) {
      if (shards < ranks && ranks % shards.value_or(1) != 0)
        refuse({"torch_shard_degree"}, fmt::format("FSDP's groups to divide the {} replicas", ranks));
      return;
    }
    if (shards ? std::uint64_t{*shards} * *replicas != job_.mesh.dp : job_.mesh.dp % *replicas != 0) {
      refuse({"torch_shard_degree", "torch_replicate_degree"},
             fmt::format("the degrees of replication and of sharding to multiply to dp = {}", job_.mesh.dp));
    }
  }

  /// In a pipeline, FSDP by default keeps a stage gathered between passes, and reduces only after the last.
  void read_sharding() {
    job_.sharding = Sharding::weights;
    read_shard_groups();
    const std::string policy =
        arguments_.choice("torch_reshard_after_forward", {"default", "always", "never", "true", "false"});
    job_.fsdp.keeps_weights = policy == "default" ? job_.pp > 1 : policy == "never" || policy == "false";
    job_.fsdp.keeps_gradients = job_.pp > 1;
    job_.overlap.grad_reduce = job_.overlap.param_gather = false;

    Precision& precision = job_.precision;
    const std::string dtype =
        arguments_.choice("torch_dtype_of_shards", {"float32", "fp32", "bfloat16", "bf16"});
    precision.fp32_shards = dtype.ends_with("32");
    precision.gradient = precision.fp32_shards ? 4 : 2;
    precision.optimizer = 2 * precision.gradient;
    precision.gradient_copy = 0;
    if (arguments_.is_on("torch_cpu_offload")) job_.offload = {.optimizer = 1, .shards = true};
  }

  void read_checkpointing() {
    const std::string mode = arguments_.choice(
        "torch_checkpoint", {"none", "false", "full", "true", "selective", "memory_budget"});
    if (job_.recompute != Recompute() || mode == "none" || mode == "false") return;
    if (mode == "memory_budget") {
      job_.not_modelled.push_back(job_.memory_savers.emplace_back("checkpointing to a memory budget"));
    } else if (mode != "selective") {
      job_.recompute = {Recompute::uniform, 1};
    } else if (arguments_.text("torch_checkpoint_option") == "op") {
      job_.recompute = {Recompute::products};
    } else {
      job_.recompute = {Recompute::periodic, arguments_.number("torch_checkpoint_option").value_or(1)};
    }
  }

  const TorchSchedule& chosen_schedule() const {
    const std::string name = arguments_.text("torch_schedule").value_or("1F1B");
    if (job_.pp == 1) return torch_schedules.front();
    std::vector<std::string> names;
    for (const TorchSchedule& schedule : torch_schedules) {
      if (std::ranges::equal(name, schedule.name, {}, ::tolower, ::tolower)) return schedule;
      names.emplace_back(schedule.name);
    }
    arguments_.refuse("torch_schedule",
                      fmt::format("PyTorch has no schedule {}{}", quote(name), choose_from(name, names)));
  }

  /// The embedding and the loss count as so many layers. Earlier stages take what does not divide.
  void read_pipeline() {
    const TorchSchedule& schedule = chosen_schedule();
    job_.schedule.family = schedule.family;
    job_.schedule.placement = schedule.placement;
    const Id first = job_.pp == 1 ? 0 : arguments_.number("torch_first_stage_less_layers", 0).value_or(1);
    const Id last = job_.pp == 1 ? 0 : arguments_.number("torch_last_stage_less_layers", 0).value_or(1);
    const Id slots = job_.shape.layers + first + last;
    const auto each = job_.pp == 1 ? std::nullopt : arguments_.number("torch_layers_per_stage");
    const Id stages = each ? (slots + *each - 1) / *each : job_.pp * schedule.least_chunks;
    const Id chunks = stages / job_.pp;
    const auto names = {std::string_view("torch_layers_per_stage"),
                        std::string_view("pipeline_model_parallel_size")};
    if (stages % job_.pp != 0) {
      return refuse(
          names,
          fmt::format("the stages to be a multiple of pp = {}, and {} layers with the two ends make {}",
                      job_.pp, job_.shape.layers, stages));
    }
    if (chunks < schedule.least_chunks || chunks > schedule.most_chunks) {
      return refuse(names, fmt::format("{} {} on each rank for {}, and the job has {}",
                                       schedule.most_chunks == none ? "at least" : "exactly",
                                       plural(schedule.least_chunks, "stage"), schedule.name, chunks));
    }
    if (slots / stages < std::max({first, last, Id{1}})) {
      return refuse(names, fmt::format("more than {} layers for {} stages, or lighter ends",
                                       job_.shape.layers, stages));
    }
    for (const Id stage : ids(stages)) {
      const Id share = (slots / stages) + (stage < slots % stages ? 1 : 0);
      job_.layout.emplace_back(share - (stage == 0 ? first : 0) - (stage + 1 == stages ? last : 0), 't');
    }
    job_.layout.front().insert(0, "E");
    job_.layout.back() += std::string(job_.shape.mtp_layers, 'm') + "L";
  }

  const megatron::Arguments& arguments_;
  const megatron::Trainer& trainer_;
  Job& job_;
};

}  // namespace

void ignore_megatrons_schedule(const megatron::Arguments& arguments, Job& job) {
  job.schedule = {};
  for (const auto& [name, argument] : arguments.all()) {
    if (!matches_any(
            "overlap_moe_* overlap_p2p_* delay_wgrad_* ep_overlap_* microbatch_group_* num_*virtual_* "
            "pipeline_model_parallel_layout decoder_*_pipeline_* account_for_*",
            name)) {
      continue;
    }
    job.warnings.push_back({Rule::ignored_input, Severity::warning,
                            fmt::format("{} is ignored, because {} does not run Megatron's schedules",
                                        arguments.label(name), job.framework.name)});
  }
}

void complete_under_pytorch(const megatron::Arguments& arguments, Job& job) {
  TorchJob(arguments, job).complete();
  job.assumed.emplace_back("its layers take the time and memory of Megatron's");
}

}  // namespace pipevet::trainers
