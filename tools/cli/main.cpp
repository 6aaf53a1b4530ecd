// Turns what goes wrong into exit statuses, and cleans up after a signal.

#include <algorithm>
#include <csignal>

#include "tools/cli/command_line.h"
#include "tools/report/annotations.h"
#include "tools/report/json.h"
#include "tools/report/text.h"

namespace pipevet::cli {
namespace {

Verdict refuse(const InvalidInput& error, std::span<char*> arguments) {
  report::note(report::text_of(error, report::screen_of(stderr)));
  if (report::in_github_actions()) report::note(report::annotations_of(report::json_of(error), ""));
  // The flags may be what could not be read, so this one is looked for directly.
  if (std::ranges::find(arguments, std::string_view("--json")) != arguments.end()) {
    static_cast<void>(std::fputs(report::json_of(error).c_str(), stdout));
  }
  return Verdict::invalid;
}

extern "C" void end_by_signal(int signal) {
  remove_unfinished_outputs();
  static_cast<void>(std::signal(signal, SIG_DFL));
  static_cast<void>(std::raise(signal));
}

void handle_signals() {
  // A closed pipe or a file size limit becomes a failed write, which cleans up after itself.
  for (const int signal : {SIGPIPE, SIGXFSZ}) static_cast<void>(std::signal(signal, SIG_IGN));
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    // What the caller ignores, as nohup does, stays ignored.
    if (std::signal(signal, end_by_signal) == SIG_IGN) static_cast<void>(std::signal(signal, SIG_IGN));
  }
}

}  // namespace
}  // namespace pipevet::cli

int main(int argc, char** argv) {
  using pipevet::InvalidInput;
  pipevet::cli::handle_signals();
  const std::span arguments(argv, static_cast<std::size_t>(argc));
  try {
    return static_cast<int>(pipevet::cli::dispatch({arguments.begin() + 1, arguments.end()}));
  } catch (const InvalidInput& error) {
    return static_cast<int>(pipevet::cli::refuse(error, arguments));
  } catch (const std::bad_alloc&) {
    return static_cast<int>(
        pipevet::cli::refuse(InvalidInput("the input needs more memory than there is"), arguments));
  } catch (const std::exception& error) {
    return static_cast<int>(pipevet::cli::refuse(InvalidInput(error.what()), arguments));
  }
}
