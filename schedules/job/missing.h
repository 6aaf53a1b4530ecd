#pragma once

#include "schedules/job/readers.h"

namespace pipevet {

/// The error for a job that leaves things to its user. Its message names them all.
class IncompleteJob : public InvalidInput {
 public:
  /// What a command needs added. Words in capitals stand for the user's own values.
  struct Additions {
    std::vector<std::string> words{};  ///< What goes right after the job's file: a config, or its arguments.
    std::vector<std::string> options{};  ///< pipevet's own options, each with its value.
    std::vector<std::string> flags{};    ///< What goes after `--`.
  };

  IncompleteJob(const InvalidInput& error, Additions additions)
      : InvalidInput(error), additions_(std::move(additions)) {}
  const Additions& additions() const { return additions_; }

 private:
  Additions additions_;
};

/// The error for a script that is given none of its arguments, and fails with `cause` for that.
IncompleteJob lacks_arguments(const std::vector<std::string>& parameters, const InvalidInput& cause,
                              const std::string& file);

/// What a command needs of a job, beyond its model and its mesh.
struct Needs {
  bool vocabulary = false;
  bool global_batch = false;
};

/// Throws IncompleteJob if the arguments lack anything that the job needs, or have it in doubt. `cause` is
/// the error of an attempt to build the job, or null. Without one, a doubt is taken not to matter.
void require_complete(const megatron::Arguments& arguments, const JobFile& file, const std::string& file_name,
                      Needs needs, const InvalidInput* cause);

}  // namespace pipevet
