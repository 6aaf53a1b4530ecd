#include "traces/hangs/page.h"

#include <algorithm>
#include <set>

#include "traces/markup.h"

namespace pipevet::hangs {
namespace {

constexpr std::string_view page_head = R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>pipevet diagnose</title>
<style>
:root { color-scheme: light dark; --fault: #d1114f; }
body { font: 15px/1.5 system-ui, sans-serif; margin: 2em auto; max-width: 75em; padding: 0 1em; overflow-wrap: anywhere; }
h2 { font-size: 1.1em; }
.error { color: var(--fault); }
figure { margin: 1em 0; overflow-x: auto; }
rect { fill: Canvas; stroke: GrayText; }
text { fill: CanvasText; font-size: 13px; text-anchor: middle; }
.involved rect { stroke: var(--fault); stroke-width: 2; }
.culprit rect { fill: var(--fault); stroke: none; }
.culprit text { fill: #fff; }
.wait { fill: none; stroke: GrayText; stroke-width: 1.5; marker-end: url(#head); }
.wait:hover { stroke: var(--fault); stroke-width: 3; }
td, th { padding: 0.1em 1.5em 0.1em 0; text-align: left; vertical-align: top; }
th { white-space: nowrap; }
</style>
)";

/// The ranks in columns, by the number of waits between them and a cause.
class WaitFigure {
 public:
  explicit WaitFigure(const Explanation& explanation) : explanation_(explanation) {
    for (const Id rank : explanation.culprits) place(rank, 0);
    for (const Id rank : explanation.involved) place(rank, 0);
    for (const Wait& wait : explanation.waits) place(wait.rank, cells_.at(wait.on).column + 1);
  }

  void write(Output& out) const {
    if (heights_.empty()) return;
    const Id rows = std::min(std::ranges::max(heights_), most_rows + 1);
    out.print(R"(<figure><svg role="img" aria-label="Who waits for whom" width="{}" height="{}">)",
              x_of(count(heights_)), y_of(rows));
    out.write(R"(<marker id="head" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="6" markerHeight="6" )"
              R"(orient="auto"><path d="M0 0 8 4 0 8z" fill="GrayText"/></marker>)");
    std::set<std::tuple<Id, Id, Id, Id>> drawn;
    for (const Wait& wait : explanation_.waits) {
      const Cell from = cells_.at(wait.rank);
      const Cell to = cells_.at(wait.on);
      if (drawn.emplace(from.column, from.row, to.column, to.row).second) write_arrow(wait, from, to, out);
    }
    for (const auto& [rank, cell] : cells_) {
      if (cell.row < most_rows) write_box(cell, fmt::format("rank {}", rank), class_of(rank), out);
    }
    for (const Id column : ids(count(heights_))) {
      if (heights_[column] > most_rows)
        write_box({column, most_rows}, fmt::format("{} more", heights_[column] - most_rows), "", out);
    }
    out.write(
        "</svg><figcaption>Each arrow points at the rank that is waited for. Culprits are filled, and the "
        "other "
        "ranks of the cause are outlined.</figcaption></figure>\n");
  }

 private:
  /// The rest of a longer column shares one box.
  static constexpr Id most_rows = 16;
  static constexpr Id box_width = 90;

  struct Cell {
    Id column;
    Id row;
  };

  static Id x_of(Id column) { return 60 + (column * 160); }
  static Id y_of(Id row) { return 4 + (row * 40); }

  void place(Id rank, Id column) {
    if (cells_.contains(rank)) return;
    if (column == heights_.size()) heights_.push_back(0);
    cells_.emplace(rank, Cell{column, std::min(heights_[column]++, most_rows)});
  }

  std::string_view class_of(Id rank) const {
    if (std::ranges::binary_search(explanation_.culprits, rank)) return "culprit";
    return std::ranges::binary_search(explanation_.involved, rank) ? "involved" : "victim";
  }

  static void write_box(Cell cell, const std::string& label, std::string_view style, Output& out) {
    out.print(
        R"(<g class="{}"><rect x="{}" y="{}" width="{}" height="28" rx="6"/><text x="{}" y="{}">{}</text></g>)",
        style, x_of(cell.column), y_of(cell.row), box_width, x_of(cell.column) + (box_width / 2),
        y_of(cell.row) + 19, label);
  }

  /// Within a column, an arrow bends to the left on its way down and to the right on its way up.
  static void write_arrow(const Wait& wait, Cell from, Cell to, Output& out) {
    const bool goes_down = from.column == to.column && from.row < to.row;
    const bool goes_up = from.column == to.column && !goes_down;
    const Id tail = x_of(from.column) + (goes_up ? box_width : 0);
    const Id head = x_of(to.column) + (goes_down ? 0 : box_width);
    out.print(
        R"(<path class="wait" d="M{0} {1} C{2} {1} {3} {5} {4} {5}"><title>rank {6} waits in {7}</title></path>)",
        tail, y_of(from.row) + 14, goes_up ? tail + 40 : tail - 40, goes_down ? head - 40 : head + 40, head,
        y_of(to.row) + 14, wait.rank, xml_text(wait.call));
  }

  const Explanation& explanation_;
  std::map<Id, Cell> cells_;
  std::vector<Id> heights_;  ///< The number of ranks in each column.
};

}  // namespace

void write_page(const Explanation& explanation, const std::string& command, Output& out) {
  out.write(page_head);
  out.print("<h1>Verdict: {}</h1>\n<p><code>{}</code></p>\n", name(explanation.findings.verdict()),
            xml_text(command));
  for (const Finding& finding : explanation.findings.listed()) {
    out.print("<h2><span class=\"{0}\">{0}[{1}]:</span> {2}</h2>\n<ul>\n", name(finding.severity),
              name(finding.rule), xml_text(finding.message));
    for (const std::string& line : finding.details) out.print("<li>{}\n", xml_text(line));
    if (!finding.hint.empty()) out.print("<li>hint: {}\n", xml_text(finding.hint));
    out.write("</ul>\n");
  }
  WaitFigure(explanation).write(out);
  if (explanation.waits.empty()) return;
  out.write("<table>\n<tr><th>rank<th>waits for<th>in\n");
  for (const Wait& wait : explanation.waits)
    out.print("<tr><td>{}<td>{}<td>{}\n", wait.rank, wait.on, xml_text(wait.call));
  out.write("</table>\n");
}

}  // namespace pipevet::hangs
