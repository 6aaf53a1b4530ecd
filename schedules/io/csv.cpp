// PyTorch's CSV: a row for each rank, a cell for each action.

#include <fmt/core.h>

#include <algorithm>

#include "schedules/io/formats.h"
#include "schedules/limits.h"
#include "schedules/text.h"

namespace pipevet {
namespace {

constexpr std::string_view overlap_suffix = ")OVERLAP_F_B";

/// Removes and returns the longest prefix whose characters pass the test.
template <class Test>
std::string_view take_while(std::string_view& text, Test test) {
  const std::string_view taken(text.begin(), std::ranges::find_if_not(text, test));
  text.remove_prefix(taken.size());
  return taken;
}

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_capital(char c) { return (c >= 'A' && c <= 'Z') || c == '_'; }

std::optional<Action::Kind> kind_named(std::string_view text) {
  for (const Id kind : ids(Action::REDUCE_GRAD + 1)) {
    if (name(static_cast<Action::Kind>(kind)) == text) return static_cast<Action::Kind>(kind);
  }
  return std::nullopt;
}

/// The likely reason why a cell is no action.
std::string_view diagnose(std::string_view cell) {
  if (cell.find_first_of(";\t|") != std::string_view::npos) return "cells must be separated by commas";
  if (cell.find("BW") != std::string_view::npos) {
    return "BW is an old spelling: rename B to I, and then BW to B";
  }
  if (!cell.empty() && is_digit(cell.front()) &&
      std::ranges::any_of(cell, [](char c) { return c >= 'a' && c <= 'z'; })) {
    return "actions are in capitals, with nothing after the microbatch";
  }
  return "expected one like 0F1, 2B0, 1SEND_F3, 0REDUCE_GRAD or (0F7;7B3)OVERLAP_F_B, with no header or "
         "comment";
}

class CsvReader {
 public:
  CsvReader(const std::string& file, std::vector<Finding>& findings) : findings_(findings) {
    order_.file = file;
  }

  Order read(std::string_view text) && {
    while (!text.empty()) {
      place_ = {place_.line + 1};
      read_line(take_while(text, [](char c) { return c != '\n' && c != '\r'; }));
      text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<std::size_t>(1, text.size()));
    }
    if (order_.microbatches == 0) throw InvalidInput("the file has no passes", order_.file, {1});
    if (blank_line_ != 0) warn({blank_line_}, "PyTorch's loader counts this blank line as one more rank");
    if (idle_cell_.line != 0 && order_.has_messages()) {
      warn(idle_cell_, "PyTorch's loader refuses an empty cell in a file with sends and receives");
    }
    if (bookkeeping_cell_.line != 0 && order_.rows.size() > 1 && !order_.has_messages()) {
      warn(bookkeeping_cell_, "PyTorch's loader refuses this cell in a file with no sends and receives");
    }
    return std::move(order_);
  }

 private:
  void read_line(std::string_view line) {
    if (trim(line).empty()) {
      if (blank_line_ == 0) blank_line_ = place_.line;
      return;
    }
    if (blank_line_ != 0) {
      place_ = {blank_line_};
      fail("PyTorch would take this blank line for a rank; remove it");
    }
    limits::pipeline_ranks.check(order_.rows.size() + 1, order_.file, place_);
    order_.rows.emplace_back();
    order_.lines.push_back(place_.line);
    for (bool more = true; more;) {
      ++place_.column;
      read_cell(trim(take_while(line, [](char c) { return c != ','; })));
      more = !line.empty();
      if (more) line.remove_prefix(1);
    }
    if (order_.rows.back().empty()) {
      warn({place_.line}, fmt::format("this row of empty cells counts as rank {}, which does nothing",
                                      order_.rows.size() - 1));
    }
  }

  void read_cell(std::string_view cell) {
    if (cell.size() >= 2 && cell.front() == '"' && cell.back() == '"') {
      cell = trim(cell.substr(1, cell.size() - 2));
    }
    if (cell.empty()) {
      if (idle_cell_.line == 0) idle_cell_ = place_;
    } else if (cell.front() == '(') {
      read_overlap(cell);
    } else {
      order_.rows.back().push_back(read_action(cell));
    }
  }

  void read_overlap(std::string_view cell) {
    if (!cell.ends_with(overlap_suffix)) fail(fmt::format("{} must end in {}", quote(cell), overlap_suffix));
    const std::string_view inside = cell.substr(1, cell.size() - 1 - overlap_suffix.size());
    limits::overlap_parts.check(static_cast<std::uint64_t>(std::ranges::count(inside, ';')) + 1, order_.file,
                                place_);
    Row& row = order_.rows.back();
    for (const std::string_view part : split(inside, ';')) {
      row.push_back(read_action(part));
      row.back().joined = true;
      if (!row.back().is_pass()) fail(fmt::format("an overlap cell holds only passes, not {}", quote(part)));
    }
    row.back().joined = false;
  }

  Action read_action(std::string_view cell) {
    std::string_view rest = cell;
    const std::string_view stage = take_while(rest, is_digit);
    const auto kind = kind_named(take_while(rest, is_capital));
    const std::string_view mb = take_while(rest, is_digit);
    if (stage.empty() || !kind || !rest.empty()) {
      fail(fmt::format("{} is not an action: {}", quote(cell), diagnose(cell)));
    }

    Action action = Action::of(*kind, index(stage), 0, place_.column);
    order_.stages = std::max(order_.stages, index(stage) + 1);
    if (action.has_microbatch()) {
      if (mb.empty()) fail(fmt::format("{} names no microbatch", quote(cell)));
      action.mb = index(mb);
      order_.microbatches = std::max(order_.microbatches, action.mb + 1);
    } else if (bookkeeping_cell_.line == 0) {
      bookkeeping_cell_ = place_;
    }
    limits::check_pipeline(order_.stages, order_.microbatches, order_.file, place_);
    limits::steps.check(++actions_, order_.file, place_);
    return action;
  }

  Id index(std::string_view digits) const {
    const auto number = parse_number<Id>(digits);
    if (!number || *number == none) fail(fmt::format("the index {} is past the limit", quote(digits)));
    return *number;
  }

  void warn(Place place, std::string message) {
    findings_.push_back({.severity = Severity::warning, .message = std::move(message), .place = place});
  }
  [[noreturn]] void fail(const std::string& cause) const { throw InvalidInput(cause, order_.file, place_); }

  std::vector<Finding>& findings_;
  Order order_;
  Place place_;
  std::uint64_t actions_ = 0;
  // The first of each that was seen.
  Id blank_line_ = 0;
  Place idle_cell_;
  Place bookkeeping_cell_;
};

}  // namespace

Order read_csv(std::string_view text, const std::string& file, std::vector<Finding>& findings) {
  return CsvReader(file, findings).read(text);
}

void write_csv(const Order& order, Output& out) {
  for (const Row& row : order.rows) {
    if (row.empty()) out.write(",");  // A blank line would not be read back as a rank.
    for (std::size_t i = 0; i < row.size(); ++i) {
      const bool inside = i > 0 && row[i - 1].joined;
      if (i > 0) out.write(inside ? ";" : ",");
      if (row[i].joined && !inside) out.write("(");
      out.write(to_string(row[i]));
      if (inside && !row[i].joined) out.write(overlap_suffix);
    }
    out.write("\n");
  }
}

}  // namespace pipevet
