#include "schedules/io/sheet.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <set>

#include "schedules/io/formats.h"
#include "schedules/limits.h"
#include "schedules/text.h"

namespace pipevet {
namespace {

constexpr std::string_view digits = "0123456789";
constexpr std::size_t npos = std::string_view::npos;

std::string_view take_line(std::string_view& text) {
  const std::string_view line(text.begin(),
                              std::ranges::find_if(text, [](char c) { return c == '\n' || c == '\r'; }));
  text.remove_prefix(line.size());
  text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<std::size_t>(1, text.size()));
  return line;
}

/// Where the first cell ends. Quotes hold any separator, and an overlap's brackets hold its semicolons.
std::size_t cell_end(std::string_view line, char separator) {
  bool quoted = false;
  bool bracketed = false;
  for (std::size_t i = 0; i < line.size(); ++i) {
    if (line[i] == separator && !quoted && (!bracketed || separator != ';')) return i;
    if (line[i] == '"') quoted = !quoted;
    if (line[i] == '(' || line[i] == ')') bracketed = line[i] == '(';
  }
  return line.size();
}

std::string_view unpadded(std::string_view cell) {
  constexpr std::string_view hard_space = "\xC2\xA0";
  for (cell = trim(cell); cell.starts_with(hard_space);) cell = trim(cell.substr(hard_space.size()));
  while (cell.ends_with(hard_space)) cell = trim(cell.substr(0, cell.size() - hard_space.size()));
  return cell;
}

/// Whether it is an action, or could be a mistyped one such as `OF0`, `F0` or `0 F0`.
bool might_be_action(std::string_view cell) {
  if (cell.find("OVERLAP_") != npos) return true;
  const std::size_t stage = cell.find_first_not_of("(\"' ");
  const std::size_t kind = cell.find_first_not_of(digits, stage);
  if (kind == npos) return false;
  if (kind > stage && std::string_view("FBIWSRUfbiwsru").find(cell[kind]) != npos) return true;
  const std::size_t letter = cell.find_last_not_of(digits);
  return letter < 4 && letter + 1 < cell.size() && std::string_view("FBIWfbiw").find(cell[letter]) != npos;
}

/// The number in `3`, `rank 3` or `GPU3`.
std::optional<Id> label_number(std::string_view cell) {
  if (cell.ends_with(':')) cell.remove_suffix(1);
  if (cell.empty() || cell.size() > 40 || might_be_action(cell)) return std::nullopt;
  return parse_number<Id>(cell.substr(std::min(cell.find_first_of(digits), cell.size())));
}

/// That of the first line in which one parts an action from another cell.
char separator_of(std::string_view text) {
  while (!text.empty()) {
    const std::string_view line = take_line(text);
    for (const char separator : {',', ';', '\t', '|'}) {
      if (cell_end(line, separator) == line.size()) continue;
      for (std::string_view rest = line; !rest.empty();) {
        const std::size_t end = cell_end(rest, separator);
        if (might_be_action(unpadded(rest.substr(0, end))) && !rest.starts_with("1F1B")) return separator;
        rest.remove_prefix(std::min(end + 1, rest.size()));
      }
    }
  }
  return ',';
}

class SheetReader {
 public:
  SheetReader(const std::string& file, std::vector<Finding>& findings) : file_(file), findings_(findings) {}

  void read(std::string_view text, const std::function<void(const SheetRow&)>& visit) {
    if (without_mark(text).size() < text.size()) {
      warn({1}, "refuses a file that starts with a byte order mark");
    }
    text = without_mark(text);
    separator_ = separator_of(text);
    if (separator_ != ',') warn({1}, "parts cells at commas alone, and takes the first action of each row");
    while (!text.empty()) {
      ++row_.line;
      split_cells(take_line(text));
      if (!is_rank()) continue;
      limits::pipeline_ranks.check(ranks_ + 1, file_, {row_.line});
      take_label();
      visit(row_);
      ++ranks_;
    }
  }

 private:
  void split_cells(std::string_view line) {
    row_.cells.clear();
    for (bool more = true; more;) {
      limits::row_cells.check(row_.cells.size() + 1, file_, {row_.line});
      const std::string_view raw = line.substr(0, cell_end(line, separator_));
      more = raw.size() < line.size();
      line.remove_prefix(raw.size() + (more ? 1 : 0));
      std::string_view cell = unpadded(raw);
      if (cell.size() >= 2 && cell.front() == '"' && cell.back() == '"') {
        if (!raw.starts_with('"')) warn({row_.line, count(row_.cells) + 1}, "refuses a space before a quote");
        cell = unpadded(cell.substr(1, cell.size() - 2));
      }
      row_.cells.push_back(cell);
    }
  }

  auto first_filled() { return std::ranges::find_if_not(row_.cells, &std::string_view::empty); }

  /// A row is skipped only if it is blank, or is a heading or a comment with nothing like an action in it.
  bool is_rank() {
    const auto first = first_filled();
    if (first == row_.cells.end()) {
      warn({row_.line}, "counts this blank row as one more rank");
      return false;
    }
    // The commonest of titles looks like an action.
    const bool names_schedule = first->starts_with("1F1B") && (first->size() == 4 || (*first)[4] == ' ');
    const auto may_hold_action = [](std::string_view cell) {
      return might_be_action(cell) || is_labelled(cell);
    };
    if (std::any_of(names_schedule ? first + 1 : first, row_.cells.end(), may_hold_action)) return true;
    if (ranks_ > 0 && !first->starts_with('#')) return true;
    warn({row_.line}, "refuses a title, a header or a comment, which is skipped here");
    return false;
  }

  /// As in `rank 0: 0F0`.
  static bool is_labelled(std::string_view cell) {
    const std::size_t colon = cell.find(':');
    return colon != npos && label_number(cell.substr(0, colon)) &&
           might_be_action(trim(cell.substr(colon + 1)));
  }

  void take_label() {
    const auto first = first_filled();
    const Place place{row_.line, static_cast<Id>(first - row_.cells.begin()) + 1};
    const bool shares_cell = is_labelled(*first);
    const std::optional<Id> number = label_number(shares_cell ? first->substr(0, first->find(':')) : *first);
    if (ranks_ == 0) first_label_ = number;
    row_.first_column = 1;
    if (!first_label_) return;
    if (!number || *first_label_ > 1 || *number != *first_label_ + ranks_) {
      throw InvalidInput(
          fmt::format(
              "this row is rank {}, but it starts with {}; labels must count the rows, from 0 or from 1",
              ranks_, quote(*first)),
          file_, place);
    }
    warn(place, "refuses a column of labels");
    if (shares_cell) *first = trim(first->substr(first->find(':') + 1));
    row_.first_column = place.column + (shares_cell ? 0 : 1);
    row_.cells.erase(row_.cells.begin(), row_.cells.begin() + row_.first_column - 1);
  }

  void warn(Place place, std::string_view what) {
    if (!warned_.insert(what).second) return;
    findings_.push_back({.severity = Severity::warning,
                         .message = fmt::format("PyTorch's loader {}", what),
                         .hint = "`pipevet export` writes a file that it takes",
                         .place = place});
  }

  const std::string& file_;
  std::vector<Finding>& findings_;
  char separator_ = ',';
  SheetRow row_;
  Id ranks_ = 0;
  std::optional<Id> first_label_;
  std::set<std::string_view> warned_;
};

}  // namespace

void read_sheet(std::string_view text, const std::string& file, std::vector<Finding>& findings,
                const std::function<void(const SheetRow&)>& visit) {
  SheetReader(file, findings).read(text, visit);
}

}  // namespace pipevet
