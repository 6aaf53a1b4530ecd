#pragma once

#include "schedules/job/readers.h"
#include "schedules/job/shell/walk.h"

/// The commands with which a script starts each framework's training.
namespace pipevet {

/// Whether these words start the training of a framework that pipevet knows.
bool starts_training(const shell::Fields& words);

/// Reads the job of a call for which starts_training holds. `submission` is the script, for its `#SBATCH`
/// lines. Throws InvalidInput.
JobFile read_launch(const shell::Call& call, const shell::Walk& walk, const shell::Submission& submission,
                    Files& files, const ScriptInput& input);

}  // namespace pipevet
