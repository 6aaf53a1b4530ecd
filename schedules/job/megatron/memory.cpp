#include "schedules/job/megatron/memory.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "schedules/base/text.h"

namespace pipevet::megatron {
namespace {

/// The modules that a list names. Those among `others` are valid too, but are listed as not modelled.
template <class Owner>
std::set<typename Owner::Module> modules_in(const Arguments& arguments, std::string_view name,
                                            const std::string& list, std::string_view others, Job& job) {
  const auto& names = Owner::module_names;
  std::set<typename Owner::Module> modules;
  for (const std::string_view word : split(list, ' ')) {
    if (const auto* found = std::ranges::find(names, word); found != names.end()) {
      modules.insert(static_cast<Owner::Module>(found - names.begin()));
    } else if (std::ranges::count(split(others, ' '), word) > 0) {
      job.not_modelled.push_back(
          job.memory_savers.emplace_back(fmt::format("{} in {}", word, arguments.label(name))));
    } else if (!word.empty()) {
      arguments.refuse(name, fmt::format("{} takes {}, not {}", arguments.label(name), fmt::join(names, ", "),
                                         quote(word)));
    }
  }
  return modules;
}

Recompute recompute_of(const Arguments& arguments, Job& job) {
  Recompute recompute;
  const std::string granularity = arguments.choice("recompute_granularity", {"", "selective", "full"});
  if (granularity == "full") {
    const bool block = arguments.choice("recompute_method", {"uniform", "block"}) == "block";
    return {block ? Recompute::block : Recompute::uniform,
            arguments.number("recompute_num_layers", block ? 0 : 1).value_or(1)};
  }
  if (!granularity.empty()) {
    recompute.modules = modules_in<Recompute>(arguments, "recompute_modules",
                                              arguments.text("recompute_modules").value_or("core_attn"),
                                              "gdn gdn_norm_out gdp_in_proj gdp_qkv mhc", job);
  }
  if (arguments.is_on("moe_layer_recompute")) recompute.modules.insert(Recompute::moe);
  return recompute;
}

/// Muon's optimizer deals whole layers to the replicas, which shards its state all the same.
Sharding sharding_of(const Arguments& arguments) {
  if (arguments.is_on("use_torch_fsdp2")) return Sharding::weights;
  if (uses_fsdp(arguments)) {
    const std::string strategy = arguments.choice(
        "data_parallel_sharding_strategy", {"", "no_shard", "optim", "optim_grads", "optim_grads_params"});
    if (strategy.empty() ? !arguments.release->fsdp_shards_by_default : strategy == "no_shard")
      return Sharding::nothing;
    if (strategy == "optim") return Sharding::optimizer;
    return strategy == "optim_grads" ? Sharding::gradients : Sharding::weights;
  }
  const bool distributed = arguments.is_on("use_distributed_optimizer") ||
                           arguments.is_on("use_layer_wise_distributed_optimizer") ||
                           arguments.text("optimizer") == "dist_muon";
  return distributed ? Sharding::optimizer : Sharding::nothing;
}

double fraction_of(const Arguments& arguments, std::string_view name) {
  const double fraction = arguments.real(name).value_or(1);
  if (fraction < 0 || fraction > 1)
    arguments.refuse(name, arguments.label(name) + " takes a number from 0 to 1");
  return fraction;
}

Offload offload_of(const Arguments& arguments, Job& job) {
  Offload offload{.layers = arguments.number("cpu_offloading_num_layers", 0).value_or(0)};
  if (arguments.is_on("optimizer_cpu_offload"))
    offload.optimizer = fraction_of(arguments, "optimizer_offload_fraction");
  if (!arguments.is_on("fine_grained_activation_offloading")) return offload;
  std::string list = arguments.text("offload_modules").value_or("");
  constexpr std::string_view whole_mlp = "fused_group_mlp";
  if (const std::size_t at = list.find(whole_mlp); at != std::string::npos) {
    list.replace(at, whole_mlp.size(), "expert_fc1 moe_act");
  }
  offload.modules = modules_in<Offload>(arguments, "offload_modules", list, "gdp_qkv", job);
  offload.fraction = fraction_of(arguments, "activation_offload_fraction");
  return offload;
}

/// A language model is frozen only beside a vision tower, since otherwise nothing would train.
/// Trainers name LoRA's targets by Megatron's modules or by Hugging Face's. A target that is not known to be
/// one part's may be either's.
Tuning tuning_of(const Arguments& arguments) {
  Tuning tuning{.lora_rank = arguments.number("adapter_rank", 0).value_or(0),
                .frozen_language = arguments.extras.vision && arguments.is_on("frozen_language_model"),
                .frozen_vision = arguments.is_on("frozen_vision_tower")};
  if (tuning.lora_rank == 0) return tuning;
  std::string list = arguments.text("adapter_targets").value_or("");
  std::ranges::replace(list, ',', ' ');
  const auto all_name = [&](std::string_view parts) {
    return std::ranges::all_of(split(list, ' '), [&](std::string_view target) {
      return std::ranges::any_of(split(parts, ' '), [&](std::string_view part) {
        return target.find(part) != std::string_view::npos;
      });
    });
  };
  tuning.adapts_mlp = !all_name("attention attn linear_q linear_kv linear_proj q_proj k_proj v_proj o_proj");
  tuning.adapts_mixer = !all_name("mlp experts linear_fc gate_proj up_proj down_proj") || !tuning.adapts_mlp;
  return tuning;
}

}  // namespace

void read_memory_saving(const Arguments& arguments, Job& job) {
  job.recompute = recompute_of(arguments, job);
  job.sharding = sharding_of(arguments);
  if (job.shards_optimizer())
    job.fsdp.replicas = arguments.number("num_distributed_optimizer_instances").value_or(1);
  job.fsdp.keeps_weights =
      arguments.is_on("use_torch_fsdp2") && !arguments.is_on("torch_fsdp2_reshard_after_forward", true);
  job.offload = offload_of(arguments, job);
  job.tuning = tuning_of(arguments);
}

}  // namespace pipevet::megatron
