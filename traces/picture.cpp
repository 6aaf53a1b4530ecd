#include "traces/picture.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "sim/forecast.h"
#include "traces/slicer.h"

namespace pipevet {
namespace {

/// A memory curve keeps only the highest point in each of this many stretches of time.
constexpr double memory_resolution = 4000;

class CurveWriter {
 public:
  CurveWriter(MemoryCurve& curve, double end) : curve_(curve), stretch_(end / memory_resolution) {}

  void add(double time, std::initializer_list<double> values) {
    const double total = std::accumulate(values.begin(), values.end(), 0.0);
    if (!curve_.times.empty() && time <= curve_.times.back() + stretch_) {
      // The level at which the stretch ends lasts until the next, so it is kept too.
      after_ = {values};
      after_time_ = curve_.times.back() + stretch_;
      if (total <= highest_) return;
      std::ranges::copy(values, curve_.values.end() - std::ssize(values));
    } else {
      flush(time);
      push(time, values);
    }
    highest_ = total;
  }

  void flush(double time) {
    if (!after_.empty() && time > after_time_ + stretch_) push(after_time_, after_);
    after_.clear();
  }

 private:
  void push(double time, std::span<const double> values) {
    curve_.times.push_back(time);
    curve_.values.insert(curve_.values.end(), values.begin(), values.end());
  }

  MemoryCurve& curve_;
  double stretch_;
  double highest_ = 0;
  double after_time_ = 0;
  std::vector<double> after_;
};

void add_memory(const Analysis& analysis, Id rank, const JobCosts* costs, MemoryCurve& curve) {
  CurveWriter writer(curve, analysis.timeline.makespan);
  if (costs != nullptr) {
    track_memory(analysis, *costs, rank, [&](double time, const Memory& m) {
      writer.add(time, {m.weights / gib, m.gradients / gib, m.optimizer / gib, m.activations / gib,
                        m.workspace / gib});
    });
  } else {
    std::vector<MemoryEvent> events;
    memory_events(analysis, rank, events);
    double held = 0;
    for (const auto& [time, change] : events) writer.add(time, {held += change});
  }
  writer.flush(never);
}

void add_marks(const Findings& findings, Slicer& slicer, Picture& picture) {
  const std::vector<Finding> listed = findings.listed();
  std::vector<std::pair<Id, Id>> steps;
  for (const Finding& finding : listed) {
    for (const Arrow& arrow : finding.arrows) steps.insert(steps.end(), {arrow.from, arrow.to});
  }
  slicer.add_stuck_boxes(std::move(steps));
  for (const Finding& finding : listed) {
    Mark& mark = picture.marks.emplace_back(finding, slicer.start_of(finding.rank, finding.step));
    for (const auto& [from, to, forward] : finding.arrows) {
      mark.arrows.emplace_back(slicer.middle_of(from.first, from.second, forward),
                               slicer.middle_of(to.first, to.second, forward));
    }
  }
}

/// `idle` is the share of the time without compute, and `exposed` the part of it in which a rank
/// communicates. As in the terminal, a schedule's bubble is all of the first, and a job has no such sum.
std::string idle_caption(double idle, double exposed, bool is_job) {
  std::string parts =
      fmt::format("exposed communication {:.1f}%, idle {:.1f}%", 100 * exposed, 100 * (idle - exposed));
  if (is_job) return parts;
  return fmt::format("bubble {:.1f}%{}", 100 * idle, exposed > 0 ? " (" + parts + ")" : "");
}

}  // namespace

Picture picture_of(std::string title, const Analysis* analysis, const Findings& findings, JobMemory job) {
  Picture picture{.title = std::move(title), .capacity_gib = job.capacity_gib};
  if (analysis == nullptr) {
    for (const Finding& finding : findings.listed()) picture.marks.push_back({finding});
    return picture;
  }
  picture.end = picture.extent = analysis->timeline.makespan;
  picture.hangs = !analysis->timeline.complete;
  Slicer slicer(*analysis, picture);
  add_marks(findings, slicer, picture);
  if (job.costs != nullptr) {
    picture.memory_kinds.clear();
    for (const auto& [kind, bytes] : Memory().by_kind()) picture.memory_kinds.emplace_back(kind);
  }
  double idle = 0;
  double exposed = 0;
  for (const Id rank : analysis->program.written_ranks()) {
    PictureRow& row = picture.rows[rank / analysis->program.fold()];
    row.idle = idle_time(*analysis, rank);
    idle += row.idle.total() / static_cast<double>(picture.rows.size());
    exposed += row.idle.communication / static_cast<double>(picture.rows.size());
    add_memory(*analysis, rank, job.costs, row.memory);
  }
  if (picture.extent > picture.end) picture.caption = "where each arrow points at what a step waits for";
  if (!picture.hangs && picture.end > 0) {
    picture.caption = idle_caption(idle / picture.end, exposed / picture.end, job.costs != nullptr);
  }
  return picture;
}

}  // namespace pipevet
