// `compare`, for a measured step and its simulation.

#include <fmt/core.h>

#include <algorithm>

#include "schedules/base/text.h"
#include "schedules/job/schedule.h"
#include "tools/api/compare.h"

namespace pipevet::app {
namespace {

/// Takes the job out of the files, if one is among them or is given as flags.
std::optional<measured::ProfiledJob> take_job(const InputRequest& shared, std::vector<ComparedFile>& given,
                                              Files& files, std::vector<Finding>& warnings) {
  ComparedFile file{shared, {}};
  if (const auto found = std::ranges::find_if(given, is_job, &ComparedFile::kind); found != given.end()) {
    file = std::move(*found);
    given.erase(found);
  } else if (shared.job.megatron_flags.empty()) {
    return std::nullopt;
  }
  const JobOptions& options = file.request.job;
  if (options.gpu || options.lengths || !options.calibrations.empty()) {
    throw InvalidInput("traces have their own times, so their job takes no --gpu, --lengths or --calibrate");
  }
  const JobSource source(file.request, file.source, files);
  Job job = source.job_of(source.arguments()).job;
  if (const auto refusals = refusals_of(job); !refusals.empty()) {
    throw InvalidInput("this job cannot have run: " + refusals.front().message, source.file_name);
  }
  std::ranges::copy(source.file.findings, std::back_inserter(warnings));
  Program program = whole_pass_program_of(job, source.releases());
  return measured::ProfiledJob{std::move(job), std::move(program)};
}

measured::Recording recording_of(const std::vector<ComparedFile>& given,
                                 const std::optional<measured::ProfiledJob>& job) {
  std::vector<measured::RankRecording> ranks;
  for (const ComparedFile& file : given) {
    if (file.kind != InputKind::traces) {
      throw InvalidInput("this is no trace, and the other files are", file.source.file);
    }
    std::ranges::move(measured::read_trace(file.source, job ? &*job : nullptr), std::back_inserter(ranks));
  }
  measured::Recording recording = measured::one_pipeline(std::move(ranks));
  if (!job) return recording;
  const measured::RankRecording& first = recording.ranks.front();
  if (first.replica == none || first.runs_megatron) {
    recording.findings.push_back(ignored("the job", "these traces name their own passes"));
  } else if (recording.ranks.size() != job->job.pp) {
    throw InvalidInput(
        fmt::format("the job has {}, and its profiles must be one from each pipeline rank of a replica",
                    plural(job->job.pp, "pipeline rank")));
  } else {
    recording.program = job->program;
  }
  return recording;
}

/// The findings of both sides, with the ranks numbered as in the traces.
Findings renumbered_findings(const measured::MeasuredIteration& step,
                             const measured::Resimulation& resimulation) {
  Findings all;
  for (const Findings* part : {&resimulation.simulated.findings, &resimulation.slowdowns}) {
    for (Finding finding : part->listed()) {
      if (finding.rank != none) finding.rank = step.recorded_ranks[finding.rank];
      finding.place = {};
      if (part == &resimulation.slowdowns) finding.step = none;
      all.add(std::move(finding));
    }
  }
  return all;
}

}  // namespace

TraceComparison compare_traces(const CompareRequest& request, std::vector<ComparedFile> given, Files& files) {
  if (request.costs || !request.schedules.empty() || !request.variants.empty()) {
    throw InvalidInput(
        "traces have their own schedule and costs; -o saves those costs, for use with another");
  }
  std::vector<Finding> warnings;
  const auto job = take_job(request.shared, given, files, warnings);
  if (!job) warnings = check_options(request.shared, InputKind::traces);
  const Checks checks = checks_for(request.checks, {request.shared, InputKind::traces}, warnings);
  auto step = std::make_unique<const measured::MeasuredIteration>(recording_of(given, job));
  measured::Resimulation resimulation(*step, checks);
  if (request.checks.runtime && step->program().ideal) {
    warnings.push_back(ignored("--runtime", "the traces do not show the order of their communication"));
  }

  TraceComparison result{std::move(step), std::move(resimulation), checks.runtime};
  if (result.resimulation.observed) result.observed = summarize(*result.resimulation.observed);
  result.simulated = summary_of(result.resimulation.simulated);
  result.findings = renumbered_findings(*result.step, result.resimulation);
  for (Finding& warning : warnings) result.findings.add(std::move(warning));
  return result;
}

}  // namespace pipevet::app
