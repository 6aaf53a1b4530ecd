#pragma once

#include "schedules/ir/built_program.h"
#include "schedules/job/job.h"

namespace pipevet {

/// What a job's program holds beyond its passes, layers and collectives.
struct JobProgramOptions {
  bool optimizer_step = false;  ///< The program ends with the optimizer's step, as it must to be timed.
  bool unfolded = false;        ///< Every rank is written out, not only one of each pipeline rank.
  Releases releases{};          ///< The releases that are known to run the job.
  bool shortens = false;        ///< It has fewer microbatches, where `verify` can make up for them.
};

/// An error for each reason why the framework would not run the job or its schedule.
std::vector<Finding> refusals_of(const Job& job);

/// The job's schedule with whole passes, on one GPU of each pipeline rank. The job must have no refusals.
Program whole_pass_program_of(const Job& job, const Releases& releases = {});

/// The job's program, with the job's refusals and warnings and those of its schedule as findings. Hints are
/// in the framework's own flags. Throws InvalidInput for a program that would be past the limits.
BuiltProgram schedule_of(const Job& job, const JobProgramOptions& options = {});

}  // namespace pipevet
