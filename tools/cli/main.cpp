// Declares the command line and turns what goes wrong into exit statuses.

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <csignal>
#include <span>

#include "schedules/catalog.h"
#include "schedules/text.h"
#include "tools/cli/commands.h"
#include "tools/cli/json.h"
#include "tools/cli/text.h"

namespace pipevet::cli {
namespace {

/// Adds a command with the flags that all of them share.
CLI::App& add_command(CLI::App& app, Options& o, const char* name, const char* purpose, const char* example) {
  CLI::App& command = *app.add_subcommand(name, purpose);
  command.footer(fmt::format("Example:\n  pipevet {} {}", name, example));
  const auto flag = [&](const std::string& spelling, auto& target, const std::string& type,
                        const std::string& help) {
    // An unset shell variable must not quietly become the default.
    const auto filled = [](const std::string& value) { return value.empty() ? "needs a value" : ""; };
    return command.add_option(spelling, target, help)
        ->type_name(type)
        ->allow_extra_args(false)
        ->check(filled);
  };
  command
      .add_option("file", o.file,
                  "A program (JSON), a PyTorch schedule (CSV) or a block; - is standard input")
      ->type_name("FILE");
  flag("--schedule", o.schedule, "NAME", "A built-in schedule: " + enumerate(schedule_names(), "or"));
  flag("--pp", o.pp, "N", "Pipeline ranks");
  flag("--vp", o.vp, "N", "Chunks on each rank (default: 2 where the schedule interleaves)");
  flag("--microbatches", o.microbatches, "N", "Microbatches in one step");
  flag("--layers", o.model["layers"], "N", "Expand passes into this many layers");
  flag("--layout", o.model["layout"], "TEXT", "The same, by Megatron's layout, such as 'Et*3|(tt|)*29,m|L'");
  flag("--tp", o.model["tp"], "N", "Tensor-parallel ranks");
  flag("--cp", o.model["cp"], "N", "Context-parallel ranks");
  flag("--ep", o.model["ep"], "N", "Expert-parallel ranks, folded into the other axes");
  flag("--dp", o.model["dp"], "N", "Data-parallel ranks (default: as few as the experts need)");
  flag("--block", o.blocks, "FILE",
       "The body of every stage; or, given three times, of the first, middle and last");
  command.add_flag("--expand", o.expand, "Write out every rank of the mesh, not one for each pipeline rank");
  flag("--set", o.settings, "KEY=VALUE",
       "One of the framework's options, under its own name, or a size of a block");
  flag("--lowering", o.lowering, "NAME", "How an order gets its communication: torch (default) or ideal")
      ->check(CLI::IsMember({"torch", "ideal"}).description(""));
  flag("--runtime", o.runtime, "NAME",
       "torch-lazy (default), or torch-eager if init_process_group is given device_id; then any of ,blocking "
       ",buffered ,ordered-launch ,cold-start");
  flag("--assert", o.assertions, "EXPR", "Must hold on every compute step");
  command.add_flag("--json", o.json, "Print one JSON object");
  return command;
}

void add_timing(CLI::App& command, Options& o, const char* costs_help) {
  command.add_option("--cost", o.costs, costs_help)->type_name("LIST")->allow_extra_args(false);
  command.add_option("--trace", o.trace, "Write a trace for Perfetto")->type_name("FILE");
}

void add_running(CLI::App& command, RunOptions& o) {
  const auto choice = [&](const char* flag, std::string& target, const std::vector<std::string>& names,
                          const char* help) {
    command.add_option(flag, target, help)->type_name("NAME")->check(CLI::IsMember(names).description(""));
  };
  const auto number = [&](const char* flag, Id& target, Id most, const char* help) {
    command.add_option(flag, target, help)->type_name("N")->check(CLI::Range(Id{1}, most).description(""));
  };
  choice("--backend", o.backend, {"cpu", "mpi", "nccl"},
         "cpu (default): threads; mpi: processes; nccl: a process for each GPU");
  number("--nproc", o.nproc, 1024, "Start this many nccl ranks on this host, in place of a launcher");
  choice("--work", o.work, {"train", "replay"},
         "train (default): a real model; replay: the costs, with messages of real size");
  choice("--dtype", o.dtype, {"f64", "f32", "bf16"}, "f64 (default) or f32; on nccl, f32 (default) or bf16");
  number("--tokens", o.tokens, 1U << 22U, "Tokens in a microbatch (default: 8)");
  number("--hidden", o.hidden, 1U << 16U, "The hidden size (default: 32)");
  number("--iterations", o.iterations, 1'000'000, "Steps to time, after one that warms up (default: 5)");
  command.add_option("--timeout", o.timeout, "Call it a hang when nothing ends for this long (default: 10)")
      ->type_name("SECONDS");
  command.add_flag("--force", o.force, "Run in spite of findings");
}

Verdict dispatch(std::span<char*> arguments) {
  Options options;
  CLI::App app("Finds hangs, crossed tensors and bubbles in pipeline-parallel schedules.", "pipevet");
  app.require_subcommand(0, 1);
  app.footer("Exit status: 0 ok, 1 fault, 2 invalid input, 3 undecided.");

  const CLI::App& checking =
      add_command(app, options, "check", "Verify a schedule, a range of sizes, or a block",
                  "--schedule interleaved --pp 2..16 --vp 2..4 --microbatches 1..64");
  CLI::App& simulating =
      add_command(app, options, "sim", "Verify a schedule, then time and draw it",
                  "--schedule combined --pp 4 --microbatches 8 --cost F=1,B=2,FB=2.5 --trace t.json");
  add_timing(simulating, options, "Times, such as F=1,B=2,p2p=0.1,B@last=3 or attn.F=4,dispatch=6");
  CLI::App& running =
      add_command(app, options, "run", "Verify a schedule, then train on it and compare with a serial run",
                  "--schedule combined --pp 2 --microbatches 4 --layers 8 --ep 2");
  add_running(running, options.run);
  add_timing(running, options, "For a replay: times in milliseconds, as for sim");
  CLI::App& exporting = add_command(app, options, "export", "Write a schedule in another format",
                                    "order.csv --to comms-csv -o lowered.csv");
  exporting.add_option("--to", options.format, "program, order-csv or comms-csv")
      ->type_name("FORMAT")
      ->required();
  exporting.add_option("-o,--output", options.output, "Write here, not to standard output")
      ->type_name("FILE");

  try {
    app.parse(static_cast<int>(arguments.size()), arguments.data());
  } catch (const CLI::CallForHelp&) {
    print(app.help());
    return Verdict::ok;
  } catch (const CLI::ParseError& error) {
    throw InvalidInput(fmt::format("{}; see pipevet --help", error.what()));
  }
  if (checking.parsed()) return check(options);
  if (simulating.parsed()) return sim(options);
  if (running.parsed()) return run(options);
  if (exporting.parsed()) return export_schedule(options);
  throw InvalidInput("name a command: check, sim, run or export; see pipevet --help");
}

Verdict refuse(const InvalidInput& error, std::span<char*> arguments) {
  note(invalid_text(error, screen_of(stderr)));
  // The flags may be what could not be read, so this one is looked for directly.
  if (std::ranges::find(arguments, std::string_view("--json")) != arguments.end()) {
    static_cast<void>(std::fputs(invalid_json(error).c_str(), stdout));
  }
  return Verdict::invalid;
}

}  // namespace
}  // namespace pipevet::cli

int main(int argc, char** argv) {
  using pipevet::InvalidInput;
  // A closed pipe or a file size limit becomes a failed write, which cleans up after itself.
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
  const std::span arguments(argv, static_cast<std::size_t>(argc));
  try {
    return static_cast<int>(pipevet::cli::dispatch(arguments));
  } catch (const InvalidInput& error) {
    return static_cast<int>(pipevet::cli::refuse(error, arguments));
  } catch (const std::bad_alloc&) {
    return static_cast<int>(
        pipevet::cli::refuse(InvalidInput("the input needs more memory than there is"), arguments));
  } catch (const std::exception& error) {
    return static_cast<int>(pipevet::cli::refuse(InvalidInput(error.what()), arguments));
  }
}
