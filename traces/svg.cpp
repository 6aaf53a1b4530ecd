#include <algorithm>
#include <cmath>
#include <set>

#include "traces/markup.h"
#include "traces/pages.h"
#include "traces/palette.h"

namespace pipevet {
namespace {

// These sizes are in the SVG's own units.
constexpr double figure_width = 960;
constexpr double row_height = 26;
constexpr double letter_width = 6.4;

/// The time between ticks: 1, 2 or 5 times a power of ten, for about ten ticks.
double tick_for(double extent) {
  const double power = std::pow(10, std::floor(std::log10(extent / 10)));
  const auto steps = {1.0, 2.0, 5.0, 10.0};
  return power * *std::ranges::find_if(
                     steps, [&](double step) { return step == 10 || extent / (power * step) <= 12; });
}

/// The distance from the top of one row to the top of the next. Arrows need room between the rows.
double pitch_of(const Picture& picture) {
  return row_height +
         (std::ranges::any_of(picture.marks, [](const Mark& mark) { return !mark.arrows.empty(); }) ? 22 : 3);
}

class Figure {
 public:
  Figure(const Page& page, Output& out) : page_(page), out_(out) {
    for (const Picture& picture : page.pictures) {
      extent_ = std::max(extent_, picture.extent);
      end_ = std::max(end_, picture.end);
      height_ += heading_height() + (static_cast<double>(picture.rows.size()) * pitch_of(picture));
      for (const PictureRow& row : picture.rows) {
        left_ = std::max(left_, 16 + (letter_width * static_cast<double>(row.name.size())));
      }
    }
    if (extent_ == 0) extent_ = 1;
  }

  void write() {
    out_.print(
        R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}" role="img" )"
        R"(font-family="Helvetica, Arial, sans-serif" font-size="11" fill="#14181f">)"
        "\n<title>{2}</title>\n",
        figure_width, height_, xml_text(page_.title));
    out_.print(
        R"svg(<defs><marker id="head" viewBox="0 0 8 8" refX="7" refY="4" markerWidth="5" markerHeight="5" orient="auto">)svg"
        R"(<path d="M0 0 8 4 0 8z" fill="{}"/></marker></defs>)"
        "\n"
        R"(<rect width="100%" height="100%" fill="#fff"/>)"
        "\n",
        fault_colour);
    for (const Picture& picture : page_.pictures) draw(picture);
    draw_axis();
    draw_legend();
    out_.write("</svg>\n");
  }

 private:
  double heading_height() const { return page_.pictures.size() > 1 ? 28 : 0; }
  double x_of(double time) const { return left_ + (time / extent_ * (figure_width - left_ - 20)); }
  double y_of(Id row) const { return top_ + (row * pitch_); }

  void text(double x, double y, std::string_view anchor, const std::string& words,
            std::string_view more = {}) {
    out_.print(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}"{}>{}</text>)"
               "\n",
               x, y, anchor, more, xml_text(words));
  }

  void box(double x, double y, double width, double height, std::string_view fill,
           std::string_view more = {}) {
    out_.print(R"(<rect x="{:.2f}" y="{:.1f}" width="{:.2f}" height="{:.1f}" fill="{}"{}/>)"
               "\n",
               x, y, width, height, fill, more);
  }

  void draw(const Picture& picture) {
    top_ += heading_height();
    pitch_ = pitch_of(picture);
    if (heading_height() > 0) {
      text(left_, top_ - 7, "start", picture.title, R"( font-weight="bold" font-size="12")");
    }
    for (const Id row : ids(count(picture.rows))) {
      text(left_ - 8, y_of(row) + 17, "end", picture.rows[row].name);
      box(left_, y_of(row), x_of(picture.end) - left_, row_height, "#eef0f3");
    }
    for (const Slice& slice : picture.slices) {
      if (slice.track == 0) draw(slice, picture);
    }
    for (const Mark& mark : picture.marks) {
      for (const auto& [from, to] : mark.arrows) draw_arrow(from, to);
    }
    top_ = y_of(count(picture.rows));
    chunks_ = std::max(chunks_, picture.chunks);
  }

  void draw(const Slice& slice, const Picture& picture) {
    const Paint paint = paint_of(slice.kind, slice.chunk, picture.chunks);
    const double x = x_of(slice.span.start);
    const double width = x_of(slice.span.end) - x;
    const double height = slice.half == Slice::whole ? row_height : row_height / 2;
    const double y = y_of(slice.row) + (slice.half == Slice::lower ? height : 0);
    const std::string outline =
        slice.kind == Slice::stuck ? fmt::format(R"( stroke="{}" stroke-dasharray="3 2")", fault_colour) : "";
    box(x, y, width > 3 ? width - 0.8 : width, height, paint.fill, outline);
    const std::string words = slice.label == none ? std::to_string(slice.mb) : picture.labels[slice.label];
    const double size = std::min(height < row_height ? 10.0 : 11.0,
                                 (width - 1) * 11 / letter_width / static_cast<double>(words.size()));
    if (size >= 6) {
      text(x + (width / 2), y + (height / 2) + (0.36 * size), "middle", words,
           fmt::format(R"( font-size="{:.1f}" fill="{}")", size, paint.ink));
    }
    kinds_.insert(slice.kind);
  }

  /// An arrow runs between the edges of its boxes, so as to leave their labels free.
  void draw_arrow(const Point& from, const Point& to) {
    const auto end = [&](const Point& own, const Point& other) {
      const double inwards = std::clamp(other.time - own.time, -own.reach, own.reach);
      if (own.row == other.row) return std::pair(x_of(own.time + inwards), y_of(own.row) + (row_height / 2));
      return std::pair(x_of(own.time + (inwards / 3)) + (from.row < to.row ? 4 : -4),
                       y_of(own.row) + (other.row > own.row ? row_height : 0));
    };
    const auto [x1, y1] = end(from, to);
    const auto [x2, y2] = end(to, from);
    out_.print(
        R"svg(<path d="M{:.1f} {:.1f} {:.1f} {:.1f}" stroke="{}" stroke-width="1.5" marker-end="url(#head)"/>)svg"
        "\n",
        x1, y1, x2, y2, fault_colour);
  }

  void draw_axis() {
    const double tick = tick_for(extent_);
    for (const Id i : ids(static_cast<Id>(end_ / tick) + 1)) {
      box(x_of(i * tick) - 0.4, top_, 0.8, 4, "#5b6470");
      text(x_of(i * tick), top_ + 16, "middle", fmt::format("{:g}", i * tick), R"( fill="#5b6470")");
    }
    text(left_ - 12, top_ + 16, "end", page_.unit.empty() ? "time" : page_.unit, R"( fill="#5b6470")");
  }

  void draw_legend() {
    double x = left_;
    const double y = top_ + 30;
    for (const Slice::Kind kind : kinds_) {
      for (const Id chunk : ids(kind <= Slice::W ? std::min<Id>(chunks_, 2) : 1)) {
        box(x, y, 12, 12, paint_of(kind, chunk, 2).fill);
        x += 12;
      }
      text(x + 6, y + 10, "start", std::string(name(kind)));
      x += 22 + (0.9 * letter_width * static_cast<double>(name(kind).size()));
    }
    text(figure_width - 20, y + 10, "end",
         chunks_ > 1 ? "Numbers are microbatches. Later chunks are paler." : "Numbers are microbatches.",
         R"( fill="#5b6470")");
  }

  const Page& page_;
  Output& out_;
  double extent_ = 0;
  double height_ = 66;
  double left_ = 56;
  double top_ = 12;
  double pitch_ = 0;
  double end_ = 0;  ///< The latest time in any picture, which after a hang is short of `extent_`.
  Id chunks_ = 1;
  std::set<Slice::Kind> kinds_;
};

}  // namespace

void write_svg(const Page& page, Output& out) { Figure(page, out).write(); }

}  // namespace pipevet
