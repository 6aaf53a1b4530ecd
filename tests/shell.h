#pragma once

#include <fmt/core.h>
#include <sys/wait.h>

#include <cstdlib>
#include <nlohmann/json.hpp>

#include "tests/support.h"

namespace pipevet::test {

/// A scratch folder in which to run command lines.
struct Shell : Scratch {
  struct Result {
    int status;  ///< The exit status.
    std::string out;
    std::string err;

    /// Standard output, parsed as JSON.
    nlohmann::json answer() const { return nlohmann::json::parse(out); }
  };

  /// Runs a line in the scratch folder, with the built program as `pipevet`.
  Result operator()(std::string_view line) const {
    const Scratch streams;
    const std::string script = streams.write(
        "script", fmt::format("unset GITHUB_ACTIONS\npipevet() {{ '{}' \"$@\"; }}\ncd '{}'\n{}\n",
                              PIPEVET_BINARY, path(""), line));
    const std::string command =
        fmt::format("sh '{}' </dev/null >'{}' 2>'{}'", script, streams.path("out"), streams.path("err"));
    const int status =
        std::system(command.c_str());  // NOLINT(*-env33-c,*-command-processor,*-mt-unsafe): the test.
    return {WEXITSTATUS(status), read_file(streams.path("out")), read_file(streams.path("err"))};
  }
};

}  // namespace pipevet::test
