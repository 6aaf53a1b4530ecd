#pragma once

#include <cstdint>
#include <optional>

#include "schedules/job/shell/walk.h"

/// What a script asks of Slurm, in its `#SBATCH` lines, and of its launcher.
namespace pipevet {

/// The variables in which Slurm tells a submitted script its number of nodes, if that number is fixed.
shell::Environment slurm_variables(const shell::Submission& submission);

/// The number of GPUs that a training program runs on, or nothing if the script leaves it open. `launcher` is
/// the words before the program's name, whose marks refer to `doubts`.
std::optional<std::uint64_t> count_gpus(const shell::Submission& submission, const shell::Fields& launcher,
                                        const std::vector<shell::Doubt>& doubts);

/// The number of GPUs that the program has on each node, or nothing if the script leaves it open.
std::optional<Id> count_node_gpus(const shell::Submission& submission, const shell::Fields& launcher);

}  // namespace pipevet
