#pragma once

#include "schedules/job/readers.h"

namespace pipevet::trainers {

// Each of these reads one framework's settings, and throws InvalidInput.

/// Megatron-LM's flags as YAML: its tests' `MODEL_ARGS`, its recipes' `ARGS`, or flags at the top level.
JobFile read_megatron_yaml(const Config& config);
JobFile read_flagscale(const Config& config);
/// `config` must have had its `config` and `model` files put under its overrides, by compose_primus.
JobFile read_primus(const Config& config);
JobFile read_megatron_bridge(const Config& config);
JobFile read_nemo_rl(const Config& config);
/// `config_name` is the value of Hydra's `--config-name`, or empty.
JobFile read_verl(const Config& config, std::string_view config_name);
JobFile read_verl_sft(const Config& config);
JobFile read_torchtitan(const Config& written);
/// slime and miles, which add flags of their own to Megatron's.
JobFile read_slime(megatron::Arguments flags, const megatron::Arguments& users_flags, bool is_miles = false);
/// `variables` are those with which `megatron sft` is started.
JobFile read_swift(megatron::Arguments flags, const megatron::Arguments& users_flags,
                   const Config& variables);
JobFile read_megatron_deepspeed(megatron::Arguments flags, const megatron::Arguments& users_flags);

/// Puts the files that a Primus experiment names for its trainer and its model under its overrides.
void compose_primus(Config& config, Files& files);
/// Whether slime's adapter reads the argument of this name, which Megatron does not have.
bool is_read_by_slime(const std::string& name);
/// A config's keys as the flags that they stand for. A key that is false or null gives none.
megatron::Arguments flags_from(const Config& config);

/// Trainer::complete for a trainer that uses PyTorch's own FSDP2 and schedules.
void complete_under_pytorch(const megatron::Arguments& arguments, Job& job);
/// Warns of each option of Megatron's schedules that a job of another trainer is given, and clears them.
void ignore_megatrons_schedule(const megatron::Arguments& arguments, Job& job);
/// The defaults, as Megatron's flags, that Hugging Face's models have under PyTorch's FSDP.
inline constexpr std::string_view fsdp_defaults =
    "--bf16 --hidden-dropout 0 --attention-dropout 0 --make-vocab-size-divisible-by 1 "
    "--use-distributed-optimizer "
    "--moe-token-dispatcher-type alltoall --moe-grouped-gemm --expert-tensor-parallel-size 1";

}  // namespace pipevet::trainers
