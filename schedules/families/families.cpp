#include "schedules/families/families.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "schedules/base/text.h"
#include "schedules/families/deepseek/deepseek.h"
#include "schedules/families/deepspeed/deepspeed.h"
#include "schedules/families/megatron/megatron.h"
#include "schedules/families/torch/torch.h"

namespace pipevet {
namespace {

constexpr std::string_view equal_rounds = "microbatches // pp divides the microbatches";
constexpr std::string_view twice_pp = "microbatches >= 2 * pp";

/// A steady phase that takes in one microbatch in each turn.
std::optional<Period> one_at_a_time(const Request& request) {
  return Period::of_single_microbatches(request.pp);
}
std::optional<Period> lowered_one_at_a_time(const Request& request) {
  return torch::lowers_periodically(request) ? one_at_a_time(request) : std::nullopt;
}
std::optional<Period> one_from_each_end(const Request& request) {
  Period period = Period::of_single_microbatches(request.pp);
  period.length = period.feeds = 2;
  return period;
}

constexpr std::array built_in{
    Family{"1f1b", "Megatron-Core without interleaving", megatron::period, "", 1, megatron::options,
           megatron::refusals, megatron::program, nullptr, megatron::find_idle_options},
    Family{"interleaved", "Megatron-Core's interleaved 1F1B", megatron::period,
           "pp >= 2; vp >= 2; every group of microbatches has at least pp", 0, megatron::options,
           megatron::refusals, megatron::program, nullptr, megatron::find_idle_options},
    Family{"combined", "Megatron-Core's interleaved 1F1B, with each steady forward fused with a backward",
           megatron::period, "those of interleaved, or pp = vp = 1", 0, megatron::options, megatron::refusals,
           megatron::program, nullptr, megatron::find_idle_options},
    Family{"torch-gpipe", "PyTorch's ScheduleGPipe", nullptr, "", 1, {}, nullptr, torch::gpipe},
    Family{"torch-1f1b",
           "PyTorch's Schedule1F1B",
           one_at_a_time,
           "microbatches >= pp",
           1,
           {},
           torch::one_f_one_b_refusals,
           torch::one_f_one_b},
    Family{"torch-interleaved", "PyTorch's ScheduleInterleaved1F1B", torch::interleaved_period, equal_rounds,
           0, torch::interleaved_options, torch::interleaved_refusals, nullptr, torch::interleaved},
    Family{"looped-bfs", "PyTorch's ScheduleLoopedBFS", nullptr, "", 0, torch::options, nullptr, nullptr,
           torch::looped_bfs},
    Family{"interleaved-zb", "PyTorch's ScheduleInterleavedZeroBubble", torch::interleaved_period,
           equal_rounds, 0, torch::options, torch::interleaved_refusals, nullptr,
           torch::interleaved_zero_bubble},
    Family{"zbv", "PyTorch's ScheduleZBVZeroBubble", lowered_one_at_a_time, "", 2, torch::options, nullptr,
           nullptr, torch::zbv},
    Family{"torch-dualpipev", "PyTorch's ScheduleDualPipeV", lowered_one_at_a_time, twice_pp, 2,
           torch::options, deepseek::dualpipev_refusals, nullptr, deepseek::dualpipev_order},
    Family{"dualpipe", "DeepSeek's DualPipe, with each stage on two ranks", one_from_each_end,
           "pp and microbatches are even; microbatches >= 2 * pp", 1, deepseek::options,
           deepseek::dualpipe_refusals, deepseek::dualpipe, nullptr, deepseek::find_idle_options},
    Family{"dualpipev", "DeepSeek's DualPipeV", one_at_a_time, twice_pp, 2, deepseek::options,
           deepseek::dualpipev_refusals, deepseek::dualpipev, nullptr, deepseek::find_idle_options},
    Family{"zb1p", "Zero Bubble's ZB1P (ZB-H1), for PyTorch's runtime", lowered_one_at_a_time, "", 1,
           torch::options, nullptr, nullptr, torch::interleaved_zero_bubble},
    Family{"deepspeed",
           "DeepSpeed's TrainSchedule",
           one_at_a_time,
           "",
           1,
           {},
           nullptr,
           deepspeed::train_schedule},
};

}  // namespace

std::string Family::all_limits() const {
  if (chunks == 0) return std::string(limits);
  return fmt::format("vp = {}{}{}", chunks, limits.empty() ? "" : "; ", limits);
}

bool Family::is_megatrons() const { return program == megatron::program; }

std::span<const Family> all_families() { return built_in; }
std::span<const std::string_view> file_options() { return torch::options; }

std::vector<std::string> schedule_names() {
  std::vector<std::string> names;
  names.reserve(built_in.size());
  for (const Family& family : built_in) names.emplace_back(family.name);
  return names;
}

const Family& family_named(std::string_view name) {
  const auto* found = std::ranges::find(built_in, name, &Family::name);
  if (found != built_in.end()) return *found;
  throw InvalidInput(
      fmt::format("there is no schedule {}{}", quote(name), choose_from(name, schedule_names())));
}

}  // namespace pipevet
