// The one table of formats, and the probe that recognises each.

#include "schedules/formats/detect.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <filesystem>

#include "schedules/base/limits.h"
#include "schedules/base/text.h"
#include "schedules/formats/json_text.h"
#include "schedules/formats/sheet.h"

namespace pipevet {
namespace {

enum class Match : std::uint8_t {
  no,
  if_named,  ///< The text could be of the format, but so could almost any other.
  possible,
  certain,
};

/// What a probe looks at.
struct Sample {
  explicit Sample(std::string_view whole)
      : text(whole), keys(top_level_keys(whole, {"ranks", "traceEvents"})) {}

  std::string_view text;
  /// The top-level keys, if the text is JSON. They end at the list of ranks or events, which may be
  /// gigabytes.
  std::set<std::string> keys;
};

Match certain_if(bool holds) { return holds ? Match::certain : Match::no; }

bool holds_any(std::string_view text, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(
      parts, [&](std::string_view part) { return text.find(part) != std::string_view::npos; });
}

/// Removes lines from `text` up to the first that is neither blank nor a `#` comment, and returns that one.
std::string_view take_statement(std::string_view& text) {
  while (!text.empty()) {
    const std::string_view line = trim(take_line(text));
    if (!line.empty() && !line.starts_with('#')) return line;
  }
  return {};
}

template <class Predicate>
bool any_statement(std::string_view text, Predicate holds) {
  while (!text.empty()) {
    if (holds(take_statement(text))) return true;
  }
  return false;
}

/// A trace may also be the bare list of its events.
Match probe_trace(const Sample& sample) {
  const std::string_view start = trim(sample.text.substr(0, 4096));
  return certain_if(
      sample.keys.contains("traceEvents") ||
      (start.starts_with('[') && trim(start.substr(1)).starts_with('{') && holds_any(start, {R"("ph")"})));
}

Match probe_config(const Sample& sample) {
  const std::set<std::string>& keys = sample.keys;
  return certain_if(!keys.contains("ranks") && (keys.contains("model_type") || keys.contains("hidden_size")));
}

/// Any other JSON goes to the reader of programs, which says what it lacks.
Match probe_program(const Sample& sample) {
  if (!sample.keys.empty()) return Match::certain;
  const std::string_view text = trim(sample.text);
  return text.starts_with('{') || text.starts_with('[') ? Match::possible : Match::no;
}

Match probe_block(const Sample& sample) {
  std::string_view text = sample.text;
  constexpr std::array<std::string_view, 6> keywords{"mesh", "dims", "serial", "device", "input", "param"};
  const std::string_view line = take_statement(text);
  const std::size_t gap = line.find_first_of(" \t");
  if (gap == std::string_view::npos || std::ranges::count(keywords, line.substr(0, gap)) == 0)
    return Match::no;
  // A CSV's heading or label may be "device 0", but nothing in a CSV declares or assigns.
  return certain_if(holds_any(line, {"=", "["}) || holds_any(text, {"=", "["}));
}

Match probe_script(const Sample& sample) {
  const std::string_view text = sample.text;
  if (trim(text).starts_with("#!")) return Match::certain;
  const bool has_flags = any_statement(text.substr(0, limits::script_bytes.most), [](std::string_view line) {
    return line.starts_with("--") || holds_any(line, {" --", "\t--", "${"});
  });
  return has_flags ? Match::possible : Match::no;
}

Match probe_log(const Sample& sample) {
  const auto is_megatrons = [](std::string_view part) {
    return holds_any(part, {"- arguments -", "- end of arguments -", "elapsed time per iteration"});
  };
  return certain_if(is_megatrons(sample.text) && any_statement(sample.text, is_megatrons));
}

Match probe_csv(const Sample& sample) {
  return certain_if(any_statement(sample.text.substr(0, 1U << 16U), is_rank_row));
}

bool is_word(std::string_view text) {
  const auto in_word = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '.'; };
  return !text.empty() && std::ranges::all_of(text, in_word);
}

Match probe_yaml(const Sample& sample) {
  std::string_view text = sample.text;
  std::string_view line = take_statement(text);
  if (line == "---") line = take_statement(text);
  const std::size_t colon = line.find(':');
  const bool opens_section = colon != std::string_view::npos && is_word(line.substr(0, colon)) &&
                             (colon + 1 == line.size() || line.starts_with("defaults:"));
  return opens_section ? Match::certain : Match::if_named;
}

Match probe_toml(const Sample& sample) {
  std::string_view text = sample.text;
  const std::string_view line = take_statement(text);
  const bool opens_table =
      line.starts_with('[') && line.ends_with(']') && is_word(line.substr(1, line.size() - 2));
  return opens_table && holds_any(text, {"="}) ? Match::certain : Match::if_named;
}

Match probe_python(const Sample& sample) {
  std::string_view text = sample.text;
  const std::string_view line = take_line(text);
  return line.starts_with("#!") && holds_any(line, {"python"}) ? Match::certain : Match::if_named;
}

struct FormatRow {
  Format format;
  std::string_view name;
  std::string_view extensions;  ///< With spaces between them.
  Match (*probe)(const Sample& sample);
};

/// Of two rows that match equally well, the earlier wins.
constexpr auto formats = std::to_array<FormatRow>({
    {Format::trace, "trace", "", probe_trace},
    {Format::config, "config", "", probe_config},
    {Format::block, "block", ".block", probe_block},
    {Format::python, "python", ".py", probe_python},
    {Format::script, "script", ".sh .bash .slurm .sbatch .flags", probe_script},
    {Format::program, "program", "", probe_program},
    {Format::log, "log", ".log .out", probe_log},
    {Format::csv, "csv", ".csv .tsv", probe_csv},
    {Format::yaml, "yaml", ".yaml .yml", probe_yaml},
    {Format::toml, "toml", ".toml", probe_toml},
});

const FormatRow& row_of(Format format) { return *std::ranges::find(formats, format, &FormatRow::format); }

const FormatRow* row_for_extension(std::filesystem::path path) {
  if (path.extension() == ".gz") path.replace_extension();
  const std::string extension = path.extension();
  const auto* found = std::ranges::find_if(formats, [&](const FormatRow& row) {
    return !extension.empty() && std::ranges::count(split(row.extensions, ' '), extension) > 0;
  });
  return found == formats.end() ? nullptr : found;
}

}  // namespace

std::string_view name(Format format) { return row_of(format).name; }

std::vector<std::string> format_names() {
  const auto names = std::views::transform(formats, &FormatRow::name);
  return {names.begin(), names.end()};
}

Format format_named(std::string_view name) {
  const auto* found = std::ranges::find(formats, name, &FormatRow::name);
  if (found != formats.end()) return found->format;
  throw InvalidInput(fmt::format("there is no format {}{}", quote(name), choose_from(name, format_names())));
}

bool looks_like(Format format, std::string_view text) {
  return row_of(format).probe(Sample(text)) >= Match::possible;
}

std::optional<Format> format_of(const Source& source) {
  if (source.format) return source.format;
  const Sample sample(source.text);
  const FormatRow* named = row_for_extension(source.file);
  // JSON may hold a line of any other format in a string.
  if (named != nullptr && sample.keys.empty() && named->probe(sample) != Match::no) return named->format;
  const FormatRow* possible = nullptr;
  for (const FormatRow& row : formats) {
    const Match match = row.probe(sample);
    if (match == Match::certain) return row.format;
    if (match == Match::possible && possible == nullptr) possible = &row;
  }
  const FormatRow* best = possible != nullptr ? possible : named;
  return best == nullptr ? std::nullopt : std::optional(best->format);
}

}  // namespace pipevet
