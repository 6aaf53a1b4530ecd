#include "tools/api/diagnose.h"

#include <fmt/core.h>

#include <algorithm>

#include "schedules/base/limits.h"
#include "schedules/base/text.h"
#include "schedules/formats/detect.h"
#include "sim/parallel.h"
#include "tools/api/check.h"
#include "traces/hangs/programs.h"
#include "traces/hangs/reading/dump.h"
#include "traces/hangs/reading/watchdog.h"
#include "traces/hangs/words.h"

namespace pipevet::app {
namespace {

namespace fs = std::filesystem;

/// A file to look at, and what it turns out to be.
struct Exhibit {
  std::string path;
  bool is_named;  ///< Whether the user named it. A folder may hold other files too.
  std::optional<hangs::Dump> dump{};
  std::optional<Source> text{};  ///< The text of a file that may be a log or a job.
  std::exception_ptr error{};
};

void add_folder(const std::string& folder, std::vector<Exhibit>& exhibits) {
  std::set<std::string> paths;
  try {
    for (auto next = fs::recursive_directory_iterator(folder); next != fs::end(next); ++next) {
      if (next->path().filename().string().starts_with('.')) {
        next.disable_recursion_pending();
      } else if (next->is_regular_file()) {
        paths.insert(next->path());
      }
    }
  } catch (const fs::filesystem_error& error) {
    throw InvalidInput("cannot list it: " + error.code().message(), folder);
  }
  for (const std::string& path : paths) exhibits.push_back({path, false});
}

/// The files that the paths name, each once, with those that the user named before those of folders.
std::vector<Exhibit> exhibits_of(const std::vector<std::string>& paths) {
  std::vector<Exhibit> exhibits;
  std::error_code ignored;
  for (const std::string& path : paths) {
    if (fs::is_directory(path, ignored)) {
      add_folder(path, exhibits);
    } else {
      exhibits.push_back({path, true});
    }
  }
  std::ranges::stable_partition(exhibits, &Exhibit::is_named);
  std::set<fs::path> seen;
  std::erase_if(exhibits, [&](const Exhibit& exhibit) {
    return !seen.insert(fs::absolute(exhibit.path, ignored).lexically_normal()).second;
  });
  return exhibits;
}

void examine(Exhibit& exhibit, const Files& files, hangs::Texts& texts) {
  // What is this large and was not asked for is a checkpoint or a data set.
  if (!exhibit.is_named && files.size_of(exhibit.path) > limits::dump_bytes.most) return;
  Source source = read_source(exhibit.path);
  if (!hangs::looks_like_dump(source)) {
    const bool is_text = source.text.substr(0, 1024).find('\0') == std::string::npos;
    if (exhibit.is_named || (is_text && source.text.find("NCCL") != std::string::npos))
      exhibit.text = std::move(source);
  } else if (const std::optional<Id> rank = hangs::rank_in_name(exhibit.path)) {
    exhibit.dump = hangs::read_dump(std::move(source), *rank, texts);
  } else if (exhibit.is_named) {
    throw InvalidInput("a dump has its rank only in its file's name, and this has none; name it as in rank_3",
                       source.file);
  }
}

/// Reads the files on all cores. Of several errors, it throws that of the first file.
void examine_all(std::vector<Exhibit>& exhibits, Files& files, hangs::Texts& texts) {
  for (const Exhibit& exhibit : exhibits) files.will_read(exhibit.path);
  for_each_in_parallel(count(exhibits), 0, [&](Id i) {
    try {
      examine(exhibits[i], files, texts);
    } catch (const InvalidInput&) {
      exhibits[i].error = std::current_exception();
    }
  });
  for (const Exhibit& exhibit : exhibits) {
    if (exhibit.error) std::rethrow_exception(exhibit.error);
  }
}

/// Whether a file that the user named describes the job. A log does so only if it has Megatron's arguments.
bool is_job_file(Source& source, bool has_watchdog) {
  if (has_watchdog) {
    source.format = Format::log;
    return source.text.find("- arguments -") != std::string::npos;
  }
  require_text(source);
  source.format = format_of(source);
  if (source.format && (source.format != Format::log || looks_like(Format::log, source.text))) return true;
  throw InvalidInput("this is no dump and no job, and has no line of PyTorch's NCCL watchdog", source.file);
}

/// The files, by what they hold.
struct Sorted {
  std::vector<hangs::Dump> dumps;
  hangs::WatchdogLog log;
  Id logs = 0;
  std::optional<Source> job;
  std::vector<Finding> warnings;
};

Sorted sorted(std::vector<Exhibit> exhibits) {
  Sorted found;
  std::vector<std::string> others;
  for (Exhibit& exhibit : exhibits) {
    const bool has_watchdog = exhibit.text && found.log.read(*exhibit.text);
    if (has_watchdog) ++found.logs;
    if (exhibit.dump) {
      found.dumps.push_back(std::move(*exhibit.dump));
    } else if (exhibit.is_named && exhibit.text && is_job_file(*exhibit.text, has_watchdog)) {
      if (found.job)
        throw InvalidInput(fmt::format("this describes a job, and so does {}; give one", found.job->file),
                           exhibit.text->file);
      found.job = std::move(exhibit.text);
    } else if (!has_watchdog) {
      others.push_back(exhibit.path);
    }
  }
  if (!others.empty()) {
    const std::string more =
        others.size() > 1 ? fmt::format(", like {},", plural(others.size() - 1, "more file")) : "";
    found.warnings.push_back(
        ignored(others.front() + more, "it is no rank's dump and has no line of a watchdog"));
  }
  return found;
}

/// Lines the observation up with the job's program, which lives in the result.
CheckResult line_up_with(Source source, hangs::Observation& observation, Files& files,
                         std::vector<Finding>& warnings) {
  const std::string name = source.file;
  InputRequest request{.file = name};
  if (source.format == Format::script) request.job.gpus = count(observation.ranks);
  const auto input = std::make_shared<const Input>(load(request, std::move(source), files));
  require_schedule(*input);
  CheckResult result = check({input});
  if (!result.report.analysis) {
    warnings.push_back(ignored(name, "it has no schedule that pipevet can build; `pipevet check` says why"));
    return result;
  }
  if (const std::vector<Id> failed = hangs::line_up(*result.report.analysis, observation); !failed.empty()) {
    warnings.push_back(ignored(fmt::format("for {}, {}", hangs::words::ranks(failed), name),
                               "the sends and receives fit no place in its schedule, or fit several"));
  }
  if (!result.report.analysis->timeline.complete) {
    warnings.push_back(
        {Rule::deadlock, Severity::warning,
         fmt::format("the schedule of {} hangs by itself; `pipevet check` shows where", name)});
  }
  return result;
}

}  // namespace

DiagnoseResult diagnose(const std::vector<std::string>& paths, Files& files) {
  std::vector<Exhibit> exhibits = exhibits_of(paths);
  hangs::Texts texts;
  examine_all(exhibits, files, texts);
  auto [dumps, log, logs, job, warnings] = sorted(std::move(exhibits));
  if (dumps.empty() && log.empty()) {
    throw InvalidInput("there is no dump of PyTorch's flight recorder here, and no line of its NCCL watchdog",
                       paths.size() == 1 ? display_name(paths.front()) : "");
  }

  DiagnoseResult result{.explanation = {}, .dumps = count(dumps), .logs = logs};
  hangs::Observation observation =
      dumps.empty() ? log.observation() : hangs::join_dumps(std::move(dumps), texts);
  log.add_to(observation);
  result.ranks = count(observation.ranks);
  std::optional<CheckResult> program;
  if (job && result.dumps == 0) {
    warnings.push_back(ignored("the job in " + job->file, "only dumps can be lined up with it"));
  } else if (job) {
    // The cause of a hang does not rest on the job, so one that cannot be read only costs the names of
    // passes.
    const std::string what = "the job in " + job->file;
    try {
      program = line_up_with(std::move(*job), observation, files, warnings);
    } catch (const InvalidInput& error) {
      warnings.push_back(ignored(what, fmt::format("it cannot be used: {}", error.what())));
    }
  }
  result.explanation = hangs::explain_hang(std::move(observation));
  for (Finding& warning : warnings) result.explanation.findings.add(std::move(warning));
  return result;
}

}  // namespace pipevet::app
