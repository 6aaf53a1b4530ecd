// Findings and refusals, as people read them.

#include <fmt/core.h>

#include <algorithm>

#include "schedules/base/text.h"
#include "tools/report/text.h"

namespace pipevet::report {
namespace {

std::string label(Severity severity, std::string_view rule, const Screen& screen) {
  const std::string text =
      rule.empty() ? fmt::format("{}:", name(severity)) : fmt::format("{}[{}]:", name(severity), rule);
  return styled(text, severity == Severity::error ? "1;31" : "1;33", screen);
}

std::string prefix(const std::string& file, const Finding& f) {
  if (!f.file.empty() || !file.empty()) {
    return printable(locate(f.file.empty() ? file : f.file, f.place)) + ": ";
  }
  return f.step == none ? "" : fmt::format("rank {}, step {}: ", f.rank, f.step);
}

/// A line of the user's file, with a caret under a column. Of a long line it shows what is near.
std::string excerpt_text(std::string line, Place place, const Screen& screen) {
  constexpr std::size_t reach = 100;
  if (line.empty()) return {};
  std::ranges::replace(line, '\t', ' ');
  const std::size_t first = place.column > reach ? std::min(line.size(), place.column - (reach / 2)) : 0;
  const std::string number = std::to_string(place.line);
  return fmt::format("  {} | {}\n  {:{}} | {:{}}{}\n", number,
                     printable(line.substr(first, reach + (reach / 2))), "", number.size(), "",
                     place.column - 1 - first, styled("^", "1;32", screen));
}

}  // namespace

/// The first finding of a kind is told in full. Later ones leave out the lines that it already had.
std::string findings_text(const Findings& findings, const std::string& file, const Screen& screen) {
  std::string text;
  const std::vector<Finding> listed = findings.listed();
  const Finding* first = nullptr;
  for (auto f = listed.begin(); f != listed.end(); ++f) {
    const Findings::Kind kind{f->severity, f->rule};
    const bool repeat = first != nullptr && f->rule != Rule::assertion && f->file.empty();
    text += fmt::format("{}{} {}\n", prefix(file, *f), label(f->severity, name(f->rule), screen),
                        styled(printable(f->message), "1", screen));
    text += excerpt_text(f->excerpt, f->place, screen);
    for (const std::string& line : f->details) {
      if (!repeat || std::ranges::find(first->details, line) == first->details.end()) {
        text += "  " + printable(line) + "\n";
      }
    }
    if (!f->hint.empty() && (!repeat || f->hint != first->hint)) {
      text += fmt::format("  {} {}\n", styled("hint:", "36", screen), printable(f->hint));
    }
    if (first == nullptr) first = &*f;
    if (const auto next = std::next(f);
        next != listed.end() && Findings::Kind{next->severity, next->rule} == kind) {
      continue;
    }
    first = nullptr;
    if (const auto more = findings.omitted().find(kind); more != findings.omitted().end()) {
      text += fmt::format("and {}\n",
                          plural(more->second, fmt::format("more {} {}", name(f->rule), name(f->severity))));
    }
  }
  return text;
}

std::string text_of(const InvalidInput& error, const Screen& screen) {
  const std::string where = error.file().empty() ? "pipevet" : locate(error.file(), error.place());
  std::string text = fmt::format("{}: {} {}\n", printable(where), label(Severity::error, "", screen),
                                 printable(error.what())) +
                     excerpt_text(error.excerpt(), error.place(), screen);
  for (const std::string& detail : error.details) text += fmt::format("  {}\n", printable(detail));
  return error.hint.empty() ? text : fmt::format("{}  hint: {}\n", text, printable(error.hint));
}

}  // namespace pipevet::report
