#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "schedules/families/idle_options.h"
#include "schedules/families/megatron/settings.h"
#include "schedules/ir/period.h"
#include "schedules/ir/program.h"

/// Megatron-Core's schedules: `1f1b`, `interleaved` and `combined`.
namespace pipevet::megatron {

/// The `--set` options that these schedules take, under Megatron's names.
inline constexpr auto options = std::to_array<std::string_view>({
    "microbatch_group_size_per_vp_stage",
    "overlap_p2p_comm",
    "batch_p2p_comm",
    "batch_p2p_sync",
    "overlap_p2p_comm_warmup_flush",
    "deallocate_pipeline_outputs",
    "forward_only",
    "pipeline_model_parallel_comm_backend",
    "overlap_moe_expert_parallel_comm",
    "variable_seq_lengths",
    "mtp_standalone",
    "overlap_grad_reduce",
    "align_grad_reduce",
    "overlap_param_gather",
    "align_param_gather",
    ExtraWarmup::option,
    // The rest change no step, but Megatron may refuse them.
    "moe_token_dispatcher_type",
    "bf16",
    "fp16",
    "recompute_granularity",
    "recompute_method",
    "recompute_num_layers",
});

/// Why Megatron would not run this schedule in this training run; empty if it would.
std::vector<Refusal> refusals_of(const Settings& settings, const Training& training);
/// The schedule's program, with whole passes. No refusal of the settings may make them unbuildable.
Program program_of(const Settings& settings);

/// The phases of that program.
Period period_of(const Settings& settings);

/// period_of for a request, as the table of families calls it.
std::optional<Period> period(const Request& request);
/// refusals_of for a request, as the table of families calls it.
std::vector<Refusal> refusals(const Request& request);
/// program_of for a request, as the table of families calls it.
Program program(const Request& request);

/// Finds those of Megatron's options that change nothing in a request. `ideal` says that only the passes are
/// kept.
void find_idle_options(bool ideal, IdleOptions& idle);

}  // namespace pipevet::megatron
