#pragma once

#include <map>
#include <string>
#include <vector>

#include "schedules/schedule.h"
#include "sim/verify/sweep.h"

namespace pipevet::cli {

/// The command line, as text. The methods read it, and throw InvalidInput.
struct Options {
  // What to work on.
  std::string file;
  std::string schedule;
  std::string pp;
  std::string vp;
  std::string microbatches;
  std::map<std::string, std::string> model;  ///< By flag: layers, layout and the axes of the mesh.
  bool expand = false;
  std::vector<std::string> settings;
  std::string lowering = "torch";
  // What to hold it against.
  std::string runtime = "torch-lazy";
  std::vector<std::string> assertions;
  std::vector<std::string> costs;
  // What to give back.
  bool json = false;
  std::string trace;
  std::string format;
  std::string output = "-";

  /// What the flags ask for, with any ranges. Beside a file they can only give it a model.
  Sweep sweep() const;
  /// The one schedule that the file or the flags name.
  Schedule load() const;
  Checks checks() const;
  /// Refuses an output path that is the input file.
  void protect_input(const std::string& path) const;
  /// The `check` command for one case of a sweep, quoted for a shell.
  std::string command_for(const Request& request) const;
};

}  // namespace pipevet::cli
