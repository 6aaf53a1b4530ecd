// `compare`, for jobs on a GPU.

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <utility>

#include "tools/api/compare.h"

namespace pipevet::app {
namespace {

/// A framework's own flags and overrides act on its settings, so with any of those the file is read again.
Input variant_of(const JobSource& job, const ComparedFile& file, const std::vector<std::string>& words,
                 Files& files) {
  auto [flags, overrides] = split_overrides(words);
  if (job.file.flags_left) overrides = std::exchange(flags, {});
  if (overrides.empty() || !file.request.file) return job.input(megatron::parse_flags(words));
  InputRequest request = file.request;
  std::ranges::copy(overrides, std::back_inserter(request.job.megatron_flags));
  return JobSource(request, file.source, files).input(megatron::parse_flags(flags));
}

}  // namespace

Verdict JobComparison::verdict() const {
  Verdict all = Verdict::ok;
  for (const JobRow& row : rows) all = worse(all, row.findings.verdict());
  return all;
}

std::vector<std::string> JobComparison::unmodelled_changes(const JobRow& row) const {
  const auto sorted = [](const JobRow& of) {
    return std::set(of.loaded.job.not_modelled.begin(), of.loaded.job.not_modelled.end());
  };
  std::vector<std::string> changes;
  std::ranges::set_symmetric_difference(sorted(rows.front()), sorted(row), std::back_inserter(changes));
  return changes;
}

JobComparison compare_jobs(const CompareRequest& request, std::vector<ComparedFile> given, Files& files) {
  if (request.costs) throw InvalidInput("jobs are compared on a --gpu, and take no --cost");
  if (!request.schedules.empty()) {
    throw InvalidInput(
        "--schedule does not go with jobs, which are changed in Megatron's own terms by --with");
  }
  if (given.empty()) given.push_back({request.shared, {}});

  JobComparison comparison;
  for (const ComparedFile& file : given) {
    const std::string name = file.request.file ? file.source.file : "as given";
    const JobSource job(file.request, file.source, files);
    comparison.rows.push_back(job_row(name, job.input(), request.checks, request.draws));
    for (const auto& [label, flags] : request.variants) {
      comparison.rows.push_back(job_row(fmt::format("{}with {}", given.size() > 1 ? name + " " : "", label),
                                        variant_of(job, file, flags, files), request.checks, request.draws));
    }
  }
  comparison.runtime = comparison.rows.front().runtime;
  return comparison;
}

}  // namespace pipevet::app
