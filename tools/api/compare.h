#pragma once

#include <variant>

#include "sim/comparison.h"
#include "tools/api/job.h"
#include "traces/measured/resimulation.h"

namespace pipevet::app {

/// A built-in schedule to compare, with the settings that are its alone.
struct NamedSchedule {
  std::string label;
  std::string schedule;
  std::vector<Setting> settings{};
};

/// A variant of every job that is compared.
struct JobVariant {
  std::string label;
  std::vector<std::string> megatron_flags;
};

struct CompareRequest {
  std::vector<std::string> files{};        ///< The paths of schedules, of jobs, or of the traces of one run.
  std::vector<NamedSchedule> schedules{};  ///< If there are sizes and none of these, every built-in schedule.
  std::vector<JobVariant> variants{};
  InputRequest shared{};  ///< The options for all of them. It names no file and no schedule.
  CheckOptions checks{};
  std::optional<std::string> costs{};  ///< A list of the costs of a stage of the schedule with the fewest.
  bool draws = false;                  ///< Whether the result is to hold pictures.
};

struct ScheduleComparison {
  Comparison comparison;
  std::vector<Picture> pictures{};  ///< A picture for each row, if they were asked for.
  std::string costs{};              ///< The costs that the pictures use, defaults included, in words.
  std::vector<Runtime> runtimes{};  ///< The runtime of each row.
  Releases releases{};              ///< The releases that were asked for.

  Verdict verdict() const { return comparison.verdict(); }
};

struct JobComparison {
  std::vector<JobRow> rows;  ///< In the order given, so that the first is the baseline.
  Runtime runtime{};

  Verdict verdict() const;
  /// The settings in which a row differs from the first, and whose effect is not modelled.
  std::vector<std::string> unmodelled_changes(const JobRow& row) const;
};

/// A measured step beside its simulation.
struct TraceComparison {
  std::unique_ptr<const measured::MeasuredIteration> step;
  measured::Resimulation resimulation;
  Runtime runtime{};
  std::optional<Summary> observed{};
  std::optional<Summary> simulated{};
  Findings findings{};  ///< The findings of both sides, with the ranks numbered as in the traces.

  Verdict verdict() const { return findings.verdict(); }
};

using CompareResult = std::variant<ScheduleComparison, JobComparison, TraceComparison>;

/// Compares schedules, jobs or traces, whichever the request's files are.
CompareResult compare(CompareRequest request, Files& files);

/// One file of a comparison, with the request that would have `check` load it.
struct ComparedFile {
  InputRequest request;
  Source source;
  InputKind kind = InputKind::schedule;
};

// The three kinds of comparison, among which `compare` chooses.
ScheduleComparison compare_schedules(const CompareRequest& request, std::vector<ComparedFile> given,
                                     Files& files);
JobComparison compare_jobs(const CompareRequest& request, std::vector<ComparedFile> given, Files& files);
TraceComparison compare_traces(const CompareRequest& request, std::vector<ComparedFile> given, Files& files);

}  // namespace pipevet::app
