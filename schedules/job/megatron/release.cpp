#include "schedules/job/megatron/release.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <tuple>

#include "schedules/base/text.h"
#include "schedules/job/megatron/adapter.h"
#include "schedules/job/schedule.h"

namespace pipevet::megatron {
namespace {

constexpr auto span_files = std::to_array<std::pair<std::string_view, std::string_view>>({
#include "embedded/megatron_flag_releases"
});

/// The first and the last release that have a flag.
struct ReleaseSpan {
  Version first;
  Version last;

  bool holds(const MegatronRelease& release) const {
    return first <= release.version && release.version <= last;
  }
};

/// The spans by `--flag` or `--flag=value`.
const std::map<std::string_view, ReleaseSpan, std::less<>>& flag_spans() {
  static const auto spans = [] {
    std::map<std::string_view, ReleaseSpan, std::less<>> all;
    for (const std::string_view line : split(span_files.front().second, '\n')) {
      if (!line.starts_with("--")) continue;
      std::vector<std::string_view> cells = split(line, ' ');
      std::erase(cells, "");
      all[cells.at(0)] = {parse_version(cells.at(1)).value_or(Version()),
                          parse_version(cells.at(2)).value_or(Version{none, none})};
    }
    return all;
  }();
  return spans;
}

/// An error for each flag or value that other releases have, and this one does not.
std::vector<Finding> missing_flags(const Arguments& arguments, const MegatronRelease& release) {
  std::vector<Finding> errors;
  for (const auto& [name, argument] : arguments.all()) {
    if (argument.flag.empty() || !argument.doubt.empty()) continue;
    for (const std::string& written : {argument.flag, fmt::format("{}={}", argument.flag, argument.value)}) {
      const auto span = flag_spans().find(written);
      if (span == flag_spans().end() || span->second.holds(release)) continue;
      errors.push_back(arguments.refusal_at({name}, fmt::format("{} has no {}", to_string(release), written),
                                            "it is in " + megatron_releases_where([&](const auto& other) {
                                              return span->second.holds(other);
                                            })));
    }
  }
  return errors;
}

/// What one release makes of a job.
struct Trial {
  const MegatronRelease* release;
  Job job;
  std::vector<Finding> refusals;
  std::vector<Finding> missing;

  /// Lower is better. A fork or a commit between releases may have any flag, so those that are missing count
  /// for less than refusals. Among equals the default release comes first, and then its neighbours.
  auto rank() const {
    const std::ptrdiff_t offset = release - &default_megatron_release();
    return std::tuple(refusals.size(), missing.size(), std::abs(offset), -offset);
  }
  bool accepts() const { return refusals.empty() && missing.empty(); }
  bool has_defaults_of(const Trial& other) const {
    return job.dispatcher == other.job.dispatcher && job.grouped_gemm == other.job.grouped_gemm &&
           job.sharding == other.job.sharding;
  }
};

std::string releases_where(const std::vector<Trial>& trials, const std::function<bool(const Trial&)>& test) {
  return megatron_releases_where([&](const MegatronRelease& release) {
    return test(*std::ranges::find(trials, &release, &Trial::release));
  });
}

/// Warns of each refusal of another release, and of the flags that the chosen or the newest release lacks.
void warn_of_others(const std::vector<Trial>& trials, Trial& chosen) {
  std::vector<Finding> warnings = chosen.missing.empty() ? trials.back().missing : chosen.missing;
  std::set<std::string> told;
  for (const Trial& trial : trials) {
    for (Finding refusal : trial.refusals) {
      if (!told.insert(refusal.message).second) continue;
      const auto refuses = [&](const Trial& other) {
        return std::ranges::count(other.refusals, refusal.message, &Finding::message) > 0;
      };
      refusal.message = fmt::format("under {}: {}", releases_where(trials, refuses), refusal.message);
      warnings.push_back(std::move(refusal));
    }
  }
  for (Finding& warning : warnings) {
    warning.severity = Severity::warning;
    chosen.job.warnings.push_back(std::move(warning));
  }
}

}  // namespace

ReleaseJob job_under(const MegatronRelease* release, Arguments arguments) {
  if (release != nullptr) {
    arguments.release = release;
    Job job = job_of(arguments);
    std::ranges::move(missing_flags(arguments, *release), std::back_inserter(job.refusals));
    return {std::move(job)};
  }

  if (arguments.trainer->complete != nullptr) return {job_of(arguments)};

  std::vector<Trial> trials;
  for (const MegatronRelease& each : megatron_releases()) {
    arguments.release = &each;
    Job job = job_of(arguments);
    std::vector<Finding> refusals = refusals_of(job);
    trials.push_back({&each, std::move(job), std::move(refusals), missing_flags(arguments, each)});
  }
  Trial chosen = std::ranges::min(trials, {}, &Trial::rank);
  if (!chosen.refusals.empty()) return {std::move(chosen.job)};
  warn_of_others(trials, chosen);
  const bool matters = std::ranges::any_of(trials, [&](const Trial& other) {
    return !other.refusals.empty() || (other.accepts() && !other.has_defaults_of(chosen));
  });
  return {std::move(chosen.job), matters ? to_string(*chosen.release) + "; give --megatron VERSION" : ""};
}

}  // namespace pipevet::megatron
