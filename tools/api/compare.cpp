#include "tools/api/compare.h"

#include <algorithm>

namespace pipevet::app {

CompareResult compare(CompareRequest request, Files& files) {
  // Which of the factors of `mb@K` are used can be told only from whole programs.
  request.shared.needs_no_program =
      !request.draws && request.costs.value_or("").find("mb") == std::string::npos;
  std::vector<ComparedFile> given;
  for (const std::string& path : request.files) {
    ComparedFile& file = given.emplace_back(ComparedFile{request.shared, files.read(path)});
    file.request.file = path;
    file.kind = kind_of(file.request, file.source);
  }
  if (std::ranges::count(given, InputKind::traces, &ComparedFile::kind) > 0) {
    return compare_traces(request, std::move(given), files);
  }
  const bool has_jobs = request.shared.has_job_options() || !request.variants.empty() ||
                        std::ranges::any_of(given, is_job, &ComparedFile::kind);
  if (has_jobs) return compare_jobs(request, std::move(given), files);
  return compare_schedules(request, std::move(given), files);
}

}  // namespace pipevet::app
