#include "tools/cli/options.h"

#include <fmt/core.h>

#include <filesystem>

#include "schedules/catalog.h"
#include "schedules/io/formats.h"
#include "schedules/text.h"

namespace pipevet::cli {
namespace {

void set(Sweep& sweep, std::string_view key, std::string_view value) {
  key = Request::canonical(key);
  std::erase_if(sweep.ranges, [&](const Range& range) { return range.key == key; });
  const std::size_t dots = value.find("..");
  if (dots == std::string_view::npos) return sweep.base.set(key, value);
  const auto first = parse_number<Id>(value.substr(0, dots));
  const auto last = parse_number<Id>(value.substr(dots + 2));
  if (!first || !last || *first > *last) {
    throw InvalidInput(fmt::format("{} is no range for {}; write one like 2..16", quote(value), key));
  }
  sweep.base.set(key, value.substr(0, dots));
  sweep.ranges.push_back({std::string(key), *first, *last});
}

}  // namespace

Sweep Options::sweep() const {
  Sweep sweep{.base = {schedule}, .lowering = lowering == "ideal" ? Lowering::ideal : Lowering::torch};
  if (!file.empty() && (!schedule.empty() || !pp.empty() || !vp.empty() || !microbatches.empty())) {
    throw InvalidInput(
        "--schedule, --pp, --vp and --microbatches describe a built-in schedule; a file has its own");
  }
  if (file.empty() && (schedule.empty() || pp.empty() || microbatches.empty())) {
    throw InvalidInput(
        fmt::format("give a file, or --schedule NAME --pp P --microbatches M, where NAME is {}",
                    enumerate(schedule_names(), "or")));
  }
  std::map<std::string, std::string> given = model;
  given.insert({{"pp", pp}, {"vp", vp}, {"microbatches", microbatches}, {"expand", expand ? "true" : ""}});
  for (const auto& [key, value] : given) {
    if (!value.empty()) set(sweep, key, value);
  }
  for (const std::string& setting : settings) {
    const auto sides = split(setting, '=');
    if (sides.size() != 2) throw InvalidInput(fmt::format("--set takes KEY=VALUE, not {}", quote(setting)));
    set(sweep, sides[0], sides[1]);
  }
  if (!file.empty() && !sweep.ranges.empty()) throw InvalidInput("only a built-in schedule takes a range");
  return sweep;
}

Schedule Options::load() const {
  const Sweep source = sweep();
  if (!source.ranges.empty()) throw InvalidInput("only `check` takes a range");
  return file.empty() ? build_schedule(source.base, source.lowering)
                      : with_model(load_schedule(file, source.lowering), source.base);
}

Checks Options::checks() const {
  Checks checks{.runtime = parse_runtime(runtime)};
  for (const std::string& text : assertions) checks.assertions.push_back(parse_expression(text));
  return checks;
}

void Options::protect_input(const std::string& path) const {
  std::error_code absent;
  if (std::filesystem::is_regular_file(path, absent) && std::filesystem::equivalent(file, path, absent)) {
    throw InvalidInput("this is the input; write to another file", path);
  }
}

std::string Options::command_for(const Request& request) const {
  const Options defaults;
  std::string command = "pipevet check " + request.flags();
  if (lowering != defaults.lowering) command += " --lowering " + lowering;
  if (runtime != defaults.runtime) command += " --runtime " + to_string(parse_runtime(runtime));
  for (const std::string& text : assertions) command += " --assert " + shell_quoted(text);
  return command;
}

}  // namespace pipevet::cli
