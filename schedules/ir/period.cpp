#include "schedules/ir/period.h"

#include "schedules/ir/built_program.h"

namespace pipevet {

BuiltProgram shortened(Id microbatches, const std::optional<Period>& period, Shortening::Build build) {
  // Fewer are quick anyway, and a terminal may have room to name each.
  constexpr Id fewest_to_shorten = 64;
  if (!period || !period->covers(microbatches) || microbatches < fewest_to_shorten ||
      period->least() > microbatches) {
    return build(microbatches);
  }
  const auto least = static_cast<Id>(period->least());
  const Id fewer = least + ((microbatches - least) % period->length);
  if (fewer > microbatches / 3 * 2) return build(microbatches);
  BuiltProgram built = build(fewer);
  if (!built.program) return build(microbatches);
  built.shortening = {microbatches, *period, std::move(build), count(built.findings)};
  return built;
}

}  // namespace pipevet
