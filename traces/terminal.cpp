#include "traces/terminal.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>

#include "sim/summary.h"

namespace pipevet {
namespace {

constexpr Id most_rows = 64;

struct Style {
  char letter;
  std::string_view meaning;
  std::array<int, 2> colours;  ///< ANSI 256-colour codes, for even and odd chunks. All take black text.
};

const Style& style_of(Op op) {
  static constexpr std::array styles{
      Style{'F', "forward", {117, 33}},     Style{'B', "backward", {221, 208}},
      Style{'I', "input grad", {217, 204}}, Style{'W', "weight grad", {151, 71}},
      Style{'C', "combined", {183, 135}},   Style{'#', "other work", {250, 245}}};
  return styles.at(std::min(static_cast<std::size_t>(op), styles.size() - 1));
}

std::string painted(std::string_view text, int colour) {
  return fmt::format("\x1b[38;5;16;48;5;{}m{}\x1b[0m", colour, text);
}

class Drawing {
 public:
  Drawing(const Analysis& analysis, const Screen& screen, const Extension& extension)
      : analysis_(analysis),
        program_(analysis.program),
        timeline_(analysis.timeline),
        screen_(screen),
        digits_(count(std::to_string(program_.ranks.size() - 1))),
        margin_(digits_ + 6),
        columns_(std::max(screen.width, margin_ + 1) - margin_),
        makespan_(timeline_.makespan + extension.added_time()),
        labelled_(extension.copies == 0 && labels_fit()) {
    for (const Id column : ids(extension.copies == 0 ? 0 : columns_)) {
      folded_.emplace(extension.folded((column + 0.5) * makespan_ / columns_), column);
    }
  }

  std::string draw() {
    std::string text;
    const Id ranks = count(program_.ranks) / program_.width;
    for (const Id rank : std::views::take(program_.pipeline_ranks(), most_rows)) {
      text += fmt::format("rank {:>{}} {}\n", rank, digits_, row(rank));
      if (!program_.collectives.empty()) {
        text += fmt::format("{:>{}} {}\n", "comm", margin_ - 1, communication_row(rank));
      }
    }
    if (ranks > most_rows) text += fmt::format("{:{}}and {} more\n", "", margin_, ranks - most_rows);
    const std::string end = fmt::format("{:g}", makespan_);
    if (end.size() + 2 <= columns_) text += fmt::format("{:{}}0{:>{}}\n", "", margin_, end, columns_ - 1);
    return text + legend();
  }

 private:
  /// Visits the columns whose middles lie within a span, or within any copy of it.
  template <class Visit>
  void for_each_column(Span span, Visit visit) const {
    if (!folded_.empty()) {
      for (auto own = folded_.upper_bound(span.start); own != folded_.end() && own->first <= span.end;
           ++own) {
        visit(own->second);
      }
      return;
    }
    const auto column = [&](double time) {
      return std::min(columns_, static_cast<Id>(std::lround(time * columns_ / timeline_.makespan)));
    };
    std::ranges::for_each(ids(column(span.start), column(span.end)), visit);
  }

  /// For each column, the step that runs there. A layer node counts as the step of its pass.
  std::vector<Id> sample(Id rank) const {
    std::vector<Id> owners(columns_, none);
    for (const Id step : program_.ranks[rank].steps) {
      if (!is_work(program_.steps[step].op) || !timeline_.spans[step].ended()) continue;
      for_each_column(timeline_.spans[step], [&](Id column) {
        const Id pass = program_.node_of(step).pass;
        if (owners[column] == none) owners[column] = pass == none ? step : program_.passes[pass].step;
      });
    }
    return owners;
  }

  std::string communication_row(Id rank) const {
    std::vector<Span> spans;
    communication_spans(analysis_, rank, spans);
    std::string text(columns_, ' ');
    for (const Span span : spans) {
      for_each_column(span, [&](Id column) { text[column] = '~'; });
    }
    return text;
  }

  std::string row(Id rank) {
    const std::vector<Id> owners = sample(rank);
    std::set<Id> stages;
    for (const Id step : program_.ranks[rank].steps) {
      if (program_.steps[step].op == Op::F || program_.steps[step].op == Op::FB) {
        stages.insert(naming_pass(step).stage);
      }
    }
    std::string text;
    for (auto first = owners.begin(); first != owners.end();) {
      const auto last = std::find_if(first, owners.end(), [&](Id step) { return step != *first; });
      const auto width = static_cast<std::size_t>(last - first);
      text += *first == none ? std::string(width, screen_.colour ? ' ' : '.') : cell(*first, width, stages);
      first = last;
    }
    return text;
  }

  /// The pass that names a step. For an FB that is its forward.
  const Pass& naming_pass(Id step) const {
    const Id forward = program_.forward_of(step);
    return program_.passes[forward == none ? program_.backward_of(step) : forward];
  }

  /// Draws one step. Chunks alternate in shade, or without colour, between upper and lower case.
  std::string cell(Id step, std::size_t width, const std::set<Id>& stages) {
    const Op op = program_.steps[step].op;
    const Style& style = style_of(op);
    used_.insert(&style);
    if (!is_pass(op)) {
      return screen_.colour ? painted(std::string(width, ' '), style.colours[0])
                            : std::string(width, style.letter);
    }

    const auto odd = static_cast<std::size_t>(
        std::distance(stages.begin(), stages.lower_bound(naming_pass(step).stage)) % 2);
    chunked_ = chunked_ || odd == 1;
    const std::string label = label_of(step, screen_.colour ? width : width - 1);
    if (screen_.colour) return painted(fmt::format("{:{}}", label, width), style.colours.at(odd));
    const char letter = odd == 1 ? static_cast<char>(style.letter - 'A' + 'a') : style.letter;
    return labelled_ ? fmt::format("{}{:-<{}}", letter, label, width - 1) : std::string(width, letter);
  }

  /// A step's microbatch, and for an FB also its backward's, as far as there is room.
  std::string label_of(Id step, std::size_t room) const {
    std::string label = std::to_string(naming_pass(step).mb);
    if (!labelled_ || label.size() > room) return {};
    if (program_.steps[step].op != Op::FB) return label;
    const std::string both = fmt::format("{}/{}", label, program_.passes[program_.backward_of(step)].mb);
    return both.size() <= room ? both : label;
  }

  /// Labels go on all passes or on none, since a few among many would only be noise.
  bool labels_fit() const {
    const std::size_t needed = std::to_string(program_.microbatches - 1).size() + (screen_.colour ? 0 : 1);
    return !program_.passes.empty() && !program_.has_layers() &&
           std::ranges::all_of(program_.passes, [&](const Pass& pass) {
             const Span span = timeline_.spans[pass.step];
             return !span.ended() || span.length() == 0 ||
                    span.length() * columns_ >= timeline_.makespan * static_cast<double>(needed);
           });
  }

  std::string legend() const {
    std::string text(margin_, ' ');
    std::size_t used = 0;
    const auto add = [&](const std::string& key, std::size_t key_width, std::string_view meaning) {
      const std::size_t width = key_width + meaning.size();
      if (width > columns_) return;
      if (used > 0) text += used + 2 + width > columns_ ? "\n" + std::string(margin_, ' ') : "  ";
      used = used > 0 && used + 2 + width <= columns_ ? used + 2 + width : width;
      text += key + std::string(meaning);
    };
    for (const Style* style : used_) {
      const std::string swatch =
          painted(" ", style->colours[0]) + (chunked_ ? painted(" ", style->colours[1]) : "");
      add((screen_.colour ? swatch : std::string(1, style->letter)) + " ", screen_.colour && chunked_ ? 3 : 2,
          style->meaning);
    }
    if (!program_.collectives.empty()) add("~ ", 2, "communication");
    if (!screen_.colour) add(". ", 2, "idle");
    if (chunked_) add("", 0, screen_.colour ? "darker: odd chunk" : "lower case: odd chunk");
    if (labelled_) add("", 0, "number: microbatch");
    return text + "\n";
  }

  const Analysis& analysis_;
  const Program& program_;
  const Timeline& timeline_;
  const Screen& screen_;
  Id digits_;
  Id margin_;
  Id columns_;
  double makespan_;
  bool labelled_;
  /// For a timeline that is extended, each column by the time at which its middle is in the short one.
  std::multimap<double, Id> folded_;
  std::set<const Style*> used_;
  bool chunked_ = false;
};

}  // namespace

std::string draw_timeline(const Analysis& analysis, const Screen& screen, const Extension& extension) {
  return analysis.timeline.makespan > 0 ? Drawing(analysis, screen, extension).draw() : "";
}

}  // namespace pipevet
