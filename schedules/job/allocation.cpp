#include "schedules/job/allocation.h"

#include <algorithm>

#include "schedules/base/text.h"
#include "schedules/job/shell/syntax.h"

namespace pipevet {
namespace {

using shell::Fields;
using shell::without_marks;
using Spellings = std::initializer_list<std::string_view>;

/// The value of the last of these options, in any of its spellings. 0 if that is no plain number.
std::optional<Id> option_in(const Fields& words, Spellings options) {
  std::optional<Id> number;
  for (const Id i : ids(count(words))) {
    const std::string word = without_marks(words[i]);
    for (const std::string_view option : options) {
      if (!word.starts_with(option)) continue;
      std::string_view value = std::string_view(word).substr(option.size());
      if (value.empty() && i + 1 < words.size()) {
        value = words[i + 1];
      } else if (value.starts_with('=')) {
        value.remove_prefix(1);
      } else if (option.size() > 2 || !parse_number<Id>(value)) {
        continue;
      }
      // An elastic range such as 1:4 is left open.
      number = parse_number<Id>(value.starts_with("gpu:") ? split(value, ':').back() : value).value_or(0);
      if (!shell::is_certain(words[i])) number = 0;
    }
  }
  return number;
}

/// The options of the `#SBATCH` lines before the first command, where sbatch stops reading, and then its own.
Fields sbatch_options(const shell::Submission& submission) {
  Fields options;
  for (std::string_view rest = submission.text; !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    if (!trim(line).empty() && !trim(line).starts_with('#')) break;
    if (!line.starts_with("#SBATCH")) continue;
    std::ranges::move(shell::fields_of(line.substr(0, line.find('#', 1))), std::back_inserter(options));
  }
  options.insert(options.end(), submission.options.begin(), submission.options.end());
  // The parts of a heterogeneous job have a size each.
  return std::ranges::count(options, "hetjob") > 0 ? Fields() : options;
}

bool names_program(const Fields& words, Spellings programs) {
  return std::ranges::any_of(words, [&](const std::string& word) {
    return shell::is_one_of(without_marks(word.substr(word.rfind('/') + 1)), programs);
  });
}

/// Whether an unknown word stands where it could be further options, and not the value of one.
bool may_hide_options(const Fields& launcher, const std::vector<shell::Doubt>& doubts) {
  const auto is_value = [&](Id doubt) { return doubts.at(doubt).kind == shell::Doubt::value; };
  for (std::size_t i = 1; i < launcher.size(); ++i) {
    const bool is_due = launcher[i - 1].starts_with('-') && !shell::has_any(launcher[i - 1], "=");
    if (!is_due && without_marks(launcher[i]).empty() &&
        std::ranges::any_of(shell::doubts_in(launcher[i]), is_value))
      return true;
  }
  return false;
}

/// The processes that srun or mpirun starts, or that the allocation has room for. 0 if that is left open.
std::uint64_t task_count(Fields words, const Fields& launcher) {
  // Nodes that srun is given itself outrank the allocation's tasks.
  const bool narrows = option_in(launcher, {"--nodes", "-N"}).has_value();
  words.insert(words.end(), launcher.begin(), launcher.end());
  if (const auto tasks = option_in(narrows ? launcher : words, {"--ntasks", "-n", "-np", "--np"}))
    return *tasks;
  // mpirun has options of its own for placing processes, and its -N counts them for each node.
  if (names_program(launcher, {"mpirun", "mpiexec"}) &&
      (narrows || option_in(launcher, {"--npernode", "-npernode", "-ppn"})))
    return 0;
  const Id on_node = option_in(words, {"--ntasks-per-node", "--tasks-per-node"})
                         .value_or(option_in(words, {"--gpus-per-node", "--gres"}).value_or(0));
  return std::uint64_t{on_node} * option_in(words, {"--nodes", "-N"}).value_or(0);
}

/// 0 if the number is left open.
std::uint64_t process_count(const Fields& slurm, const Fields& launcher,
                            const std::vector<shell::Doubt>& doubts) {
  if (names_program(launcher, {"accelerate", "accelerate.commands.launch"})) {
    return option_in(launcher, {"--num_processes", "--num-processes"}).value_or(0);
  }
  if (const auto each = option_in(launcher, {"--nproc_per_node", "--nproc-per-node"})) {
    const Id unless_given = may_hide_options(launcher, doubts) ? 0 : 1;
    return std::uint64_t{*each} * option_in(launcher, {"--nnodes", "--nnode"}).value_or(unless_given);
  }
  if (names_program(launcher, {"deepspeed"})) {
    return std::uint64_t{option_in(launcher, {"--num_gpus"}).value_or(0)} *
           option_in(launcher, {"--num_nodes"}).value_or(0);
  }
  // These start processes of their own, so Slurm's tasks say nothing.
  if (names_program(launcher, {"torchrun", "torch.distributed.run", "torch.distributed.launch", "ray"}))
    return 0;
  return !slurm.empty() || names_program(launcher, {"srun", "mpirun", "mpiexec"})
             ? task_count(slurm, launcher)
             : 0;
}

}  // namespace

shell::Environment slurm_variables(const shell::Submission& submission) {
  const Id nodes = option_in(sbatch_options(submission), {"--nodes", "-N"}).value_or(0);
  if (nodes == 0) return {};
  return {{"SLURM_NNODES", std::to_string(nodes)}, {"SLURM_JOB_NUM_NODES", std::to_string(nodes)}};
}

std::optional<std::uint64_t> count_gpus(const shell::Submission& submission, const shell::Fields& launcher,
                                        const std::vector<shell::Doubt>& doubts) {
  const std::uint64_t total = process_count(sbatch_options(submission), launcher, doubts);
  return total == 0 ? std::nullopt : std::optional(total);
}

/// A launcher that starts one process may itself be started once for each GPU.
std::optional<Id> count_node_gpus(const shell::Submission& submission, const shell::Fields& launcher) {
  const Id processes =
      option_in(launcher, {"--nproc_per_node", "--nproc-per-node", "--num_gpus"}).value_or(0);
  if (processes > 1) return processes;
  Fields words = sbatch_options(submission);
  words.insert(words.end(), launcher.begin(), launcher.end());
  const Id gpus = option_in(words, {"--gpus-per-node", "--gres"}).value_or(0);
  return gpus > 0 ? std::optional(gpus) : std::nullopt;
}

}  // namespace pipevet
