#include <fmt/core.h>

#include <algorithm>

#include "schedules/catalog.h"
#include "schedules/text.h"
#include "tools/cli/commands.h"
#include "tools/cli/json.h"
#include "tools/cli/tables.h"
#include "tools/cli/text.h"

namespace pipevet::cli {
namespace {

/// One file or built-in schedule, with the flags that would have `sim` load it.
struct Entrant {
  std::string name;
  Options options;
  std::vector<std::string> own_settings{};
};

Entrant file_entrant(Options options, const std::string& path) {
  options.file = path;
  options.pp = options.vp = options.microbatches = "";
  return {path, std::move(options)};
}

/// From `NAME`, or `NAME:KEY=VALUE:KEY=VALUE`.
Entrant built_in_entrant(Options options, std::string_view text) {
  const std::vector<std::string_view> parts = split(text, ':');
  options.schedule = parts.front();
  if (family_named(options.schedule).chunks != 0) options.vp = "";
  return {std::string(text), std::move(options), {parts.begin() + 1, parts.end()}};
}

bool takes(const Entrant& entrant, std::string_view setting) {
  const auto keys =
      entrant.options.file.empty() ? family_named(entrant.options.schedule).options : file_options();
  return std::ranges::find(keys, split(setting, '=').front()) != keys.end();
}

/// An option of one framework goes to its schedules alone.
void deal_settings(std::vector<Entrant>& entrants) {
  for (Entrant& entrant : entrants) {
    std::vector<std::string>& settings = entrant.options.settings;
    std::erase_if(settings, [&](const std::string& setting) {
      const auto has_it = [&](const Entrant& other) { return takes(other, setting); };
      return !has_it(entrant) && std::ranges::any_of(entrants, has_it);
    });
    settings.insert(settings.end(), entrant.own_settings.begin(), entrant.own_settings.end());
  }
}

std::vector<Contender> contenders_of(const Options& options) {
  const auto& [files, schedules] = options.compare;
  const bool has_sizes = !options.pp.empty() || !options.vp.empty() || !options.microbatches.empty();
  if ((has_sizes || !schedules.empty() || files.empty()) &&
      (options.pp.empty() || options.microbatches.empty())) {
    throw InvalidInput(
        "give files to compare, or --pp P --microbatches M for the built-in schedules, or both");
  }
  const bool takes_all = has_sizes && schedules.empty();
  std::vector<Entrant> entrants;
  entrants.reserve(files.size());
  for (const std::string& path : files) entrants.push_back(file_entrant(options, path));
  for (const std::string& list : takes_all ? schedule_names() : schedules) {
    for (const std::string_view text : split(list, ',')) entrants.push_back(built_in_entrant(options, text));
  }
  deal_settings(entrants);

  std::vector<Contender> contenders;
  for (const Entrant& entrant : entrants) {
    Schedule schedule = entrant.options.load().schedule;
    if (takes_all && entrant.options.file.empty() && !schedule.program) {
      note(fmt::format("left out {}: {}\n", entrant.name, schedule.findings.front().message));
    } else {
      contenders.push_back({entrant.name, std::move(schedule)});
    }
  }
  if (contenders.empty()) throw InvalidInput("no built-in schedule takes these settings");
  return contenders;
}

}  // namespace

Verdict compare(const Options& options) {
  const Comparison comparison =
      pipevet::compare(contenders_of(options), options.checks(), options.cost_text());
  print(options.json ? comparison_json(comparison) : comparison_text(comparison, screen_of(stdout)));
  return comparison.verdict();
}

}  // namespace pipevet::cli
