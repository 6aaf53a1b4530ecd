#include "schedules/job/megatron/argument_table.h"

#include <algorithm>
#include <array>
#include <map>
#include <unordered_map>

#include "schedules/base/text.h"

namespace pipevet::megatron {
namespace {

constexpr auto table_files = std::to_array<std::pair<std::string_view, std::string_view>>({
#include "embedded/megatron_arguments"
});

std::string with_dashes(std::string_view name) {
  std::string flag = "--" + std::string(name);
  std::ranges::replace(flag, '_', '-');
  return flag;
}

std::vector<std::string_view> cells_of(std::string_view line) {
  std::vector<std::string_view> cells;
  for (line = trim(line); !line.empty(); line = trim(line.substr(cells.back().size()))) {
    cells.push_back(line.substr(0, line.find(' ')));
  }
  return cells;
}

KnownArgument row_from(const std::vector<std::string_view>& cells, Treatment treatment) {
  static const std::map<std::string_view, Takes> takes{
      {"switch", Takes::nothing}, {"value", Takes::value}, {"list", Takes::list}};
  KnownArgument row{cells.at(0), treatment, takes.at(cells.at(1))};
  if (cells.size() > 2 && cells[2] != "-") row.default_value = cells[2];
  for (const std::string_view alias : cells | std::views::drop(3)) {
    const auto sides = split(alias, '=');
    row.aliases.push_back({sides.front(), sides.size() > 1 ? sides.back() : ""});
  }
  return row;
}

struct ArgumentTable {
  ArgumentTable() {
    using enum Treatment;
    const std::map<std::string_view, Treatment> headings{
        {"[modelled]", modelled},   {"[harmless]", harmless},
        {"[detail]", detail},       {"[time]", time},
        {"[memory]", memory},       {"[schedule]", schedule},
        {"[elsewhere]", elsewhere}, {"[architecture]", architecture},
        {"[removed]", removed},     {"[own]", own},
        {"[foreign]", foreign}};
    Treatment treatment = harmless;
    for (const std::string_view line : split(table_files.front().second, '\n')) {
      if (line.empty() || line.starts_with('#')) continue;
      if (line.starts_with('[')) {
        treatment = headings.at(line);
        continue;
      }
      const std::vector<std::string_view> cells = cells_of(line);
      const KnownArgument& row = by_name[cells.front()] = row_from(cells, treatment);
      for (const FlagAlias& alias : row.aliases) by_alias[alias.flag] = {&row, alias.value};
      if (treatment == modelled) modelled_names.push_back(row.name);
    }
  }

  std::unordered_map<std::string_view, KnownArgument> by_name;
  std::unordered_map<std::string_view, std::pair<const KnownArgument*, std::string_view>> by_alias;
  std::vector<std::string_view> modelled_names;
};

const ArgumentTable& argument_table() {
  static const ArgumentTable table;
  return table;
}

/// The first alias of an argument that sets one of these values by itself, or else `fallback` with dashes.
std::string alias_or(std::string_view name, std::initializer_list<std::string_view> values,
                     std::string_view fallback) {
  if (const KnownArgument* known = known_argument(name)) {
    const auto alias = std::ranges::find_first_of(known->aliases, values, {}, &FlagAlias::value);
    if (alias != known->aliases.end()) return std::string(alias->flag);
  }
  return with_dashes(fallback);
}

}  // namespace

bool KnownArgument::is_default(std::string_view value) const {
  if (value == "None" || value.empty()) return true;
  if (!default_value.empty()) return value == default_value;
  return value == "false" || parse_number<double>(value) == 0.0;
}

const KnownArgument* known_argument(std::string_view name) {
  const auto& rows = argument_table().by_name;
  const auto found = rows.find(name);
  return found == rows.end() ? nullptr : &found->second;
}

bool is_passed_over(std::string_view name) {
  const KnownArgument* known = known_argument(name);
  return known != nullptr && known->is_passed_over();
}

FlagMeaning meaning_of(std::string_view flag) {
  std::string name(flag.substr(2));
  std::ranges::replace(name, '-', '_');
  const auto& aliases = argument_table().by_alias;
  if (const auto alias = aliases.find(with_dashes(name)); alias != aliases.end()) {
    const auto [known, value] = alias->second;
    return {std::string(known->name), known,
            value.empty() && known->takes == Takes::nothing ? "true" : value};
  }
  if (const KnownArgument* known = known_argument(name)) {
    return {name, known, known->takes == Takes::nothing ? "true" : ""};
  }
  for (const std::string_view negation : {"no_", "disable_"}) {
    if (!name.starts_with(negation)) continue;
    const KnownArgument* known = known_argument(std::string_view(name).substr(negation.size()));
    if (known != nullptr && known->takes == Takes::nothing) return {std::string(known->name), known, "false"};
  }
  return {name};
}

std::string flag_of(std::string_view name) { return alias_or(name, {"", "true"}, name); }

std::string negative_flag_of(std::string_view name) {
  return alias_or(name, {"false"}, "no_" + std::string(name));
}

std::string_view intended_name(std::string_view name) {
  // Short names lie close together by nature.
  if (name.size() < 9 || known_argument(name) != nullptr) return {};
  const auto& names = argument_table().modelled_names;
  const auto near =
      std::ranges::find_if(names, [&](std::string_view known) { return edit_distance(name, known, 2) <= 2; });
  return near == names.end() ? "" : *near;
}

}  // namespace pipevet::megatron
