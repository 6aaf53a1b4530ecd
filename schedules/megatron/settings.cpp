#include "schedules/megatron/settings.h"

#include <fmt/core.h>

#include <algorithm>

#include "schedules/error.h"
#include "schedules/text.h"

namespace pipevet::megatron {

Settings::Settings(const Request& request)
    : pp(request.pp),
      vp(request.vp),
      microbatches(request.microbatches),
      group(request.number("microbatch_group_size_per_vp_stage").value_or(pp)),
      interleaved(request.schedule == "interleaved" || (request.schedule == "combined" && vp > 1)),
      combined(request.flag("overlap_moe_expert_parallel_comm").value_or(request.schedule == "combined")),
      overlap(request.flag("overlap_p2p_comm").value_or(interleaved)),
      batched(request.flag("batch_p2p_comm").value_or(!overlap)),
      batch_sync(request.flag("batch_p2p_sync").value_or(true)),
      flush(request.flag("overlap_p2p_comm_warmup_flush").value_or(false)),
      deallocate(request.flag("deallocate_pipeline_outputs").value_or(true)),
      forward_only(request.flag("forward_only").value_or(false)),
      ucc(choice(request, "pipeline_model_parallel_comm_backend", {"nccl", "ucc"}, "nccl") == "ucc") {}

std::string choice(const Request& request, std::string_view key, const std::vector<std::string>& words,
                   const std::string& fallback) {
  const auto value = request.text(key);
  if (!value) return fallback;
  if (std::ranges::find(words, *value) != words.end()) return *value;
  throw InvalidInput(fmt::format("{} takes {}, not {}", key, enumerate(words, "or"), quote(*value)));
}

}  // namespace pipevet::megatron
