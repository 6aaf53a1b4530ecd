#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "schedules/program.h"
#include "schedules/request.h"

/// Megatron-Core's schedules: `1f1b`, `interleaved` and `combined`.
namespace pipevet::megatron {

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
    // The rest change no step of a schedule made of whole passes, but Megatron may refuse them.
    "delay_wgrad_compute",
    "ep_overlap_early_attn_memory_release",
    "expert_model_parallel_size",
    "moe_token_dispatcher_type",
    "bf16",
    "fp16",
    "recompute_granularity",
    "recompute_method",
    "recompute_num_layers",
    "mtp_num_layers",
});

std::vector<Refusal> refusals(const Request& request);

/// The request must have no refusal that makes it unbuildable.
Program program(const Request& request);

}  // namespace pipevet::megatron
