#include "schedules/families/megatron/megatron.h"

#include <algorithm>

#include "schedules/base/limits.h"
#include "schedules/families/megatron/rank.h"

namespace pipevet::megatron {

Program program(const Request& request) { return program_of(settings_of(request)); }

std::optional<Period> period(const Request& request) { return period_of(settings_of(request)); }

Period period_of(const Settings& settings) {
  return settings.interleaved ? Period::of_groups(std::clamp<Id>(settings.group, 1, limits::job_size.most))
                              : Period::of_single_microbatches(settings.pp);
}

Program program_of(const Settings& settings) {
  Program program;
  program.stages = settings.pp * settings.vp;
  program.microbatches = settings.microbatches;
  program.forward_only = settings.forward_only;
  program.comms = {{"pp"}, {"world"}};
  for (const Id stage : ids(program.stages)) program.placement.push_back(stage % settings.pp);

  // Typically two passes, four launches with their waits, and a free, for each stage and microbatch.
  const std::size_t forwards = std::size_t{program.stages} * program.microbatches;
  program.passes.reserve(2 * forwards);
  program.launches.reserve(4 * forwards);
  program.messages.reserve(4 * forwards);
  program.steps.reserve(11 * forwards);

  Builder builder(program);
  for (const Id index : ids(settings.pp)) {
    Rank rank(builder, settings, index);
    if (settings.interleaved) {
      interleaved(rank, settings);
    } else if (settings.combined && !settings.forward_only) {
      combined_without_pipeline(rank, settings);
    } else {
      one_f_one_b(rank, settings);
    }
    builder.end_rank();
  }
  if (settings.announce_shapes) builder.mark({});
  program.derive_extents();
  return program;
}

}  // namespace pipevet::megatron
