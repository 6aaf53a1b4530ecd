// Declares the command line.

#include "tools/cli/flags.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "schedules/base/text.h"
#include "schedules/formats/detect.h"
#include "tools/cli/commands.h"
#include "tools/cli/values.h"

namespace pipevet::cli {
namespace {

using Read = std::function<void(const std::string&)>;

constexpr const char* job_group = "For a job (Megatron's own flags go last, after --)";

/// An unset shell variable must not quietly become the default.
std::string refuse_empty(const std::string& value) { return value.empty() ? "needs a value" : ""; }

CLI::Option* flag(CLI::App& c, const std::string& spelling, const char* type, const char* help,
                  const Read& read) {
  return c.add_option_function<std::string>(spelling, read, help)->type_name(type)->check(refuse_empty);
}

CLI::Option* repeated(CLI::App& c, const char* spelling, const char* type, const char* help,
                      const Read& read) {
  const auto read_each = [read](const std::vector<std::string>& values) {
    std::ranges::for_each(values, read);
  };
  return c.add_option_function<std::vector<std::string>>(spelling, read_each, help)
      ->type_name(type)
      ->allow_extra_args(false)
      ->check(refuse_empty);
}

template <class Target>
Read into(Target& target) {
  return [&target](const std::string& value) { target = value; };
}

Read onto(std::vector<std::string>& list) {
  return [&list](const std::string& value) { list.push_back(value); };
}

template <class Value, class Target>
void choice(CLI::App& c, const char* spelling, Target& target,
            std::vector<std::pair<std::string, Value>> values, const char* help) {
  flag(c, spelling, "NAME", help, [&target, spelling, values = std::move(values)](const std::string& typed) {
    std::vector<std::string> names;
    for (const auto& [name, value] : values) {
      if (name == typed) return static_cast<void>(target = value);
      names.push_back(name);
    }
    throw InvalidInput(
        fmt::format("{}: there is no {}{}", spelling, quote(typed), choose_from(typed, names)));
  });
}

template <class Number>
CLI::Option* number(CLI::App& c, const char* spelling, Number& target, Id least, Id most, const char* help) {
  return c.add_option(spelling, target, help)
      ->type_name("N")
      ->check(refuse_empty)
      ->check(CLI::Range(least, most).description(""));
}

/// A size that `check` may be given as a range.
void size(CLI::App& c, CommandLine& line, const std::string& key, std::optional<Id>& target,
          const char* help) {
  flag(c, "--" + key, "N", help, [&line, &target, key](const std::string& text) {
    target = read_size_or_range(key, text, line.ranges);
  });
}

void add_sizes(CLI::App& c, CommandLine& line, const char* vp_help) {
  size(c, line, "pp", line.input.pp, "Pipeline ranks");
  size(c, line, "vp", line.input.vp, vp_help);
  size(c, line, "microbatches", line.input.microbatches, "Microbatches in one step");
}

void add_model(CLI::App& c, CommandLine& line) {
  app::ModelOptions& model = line.input.model;
  size(c, line, "layers", model.layers, "Expand passes into this many layers");
  flag(c, "--layout", "TEXT", "The same, by Megatron's layout, such as 'Et*3|(tt|)*29,m|L'",
       into(model.layout));
  size(c, line, "tp", model.tp, "Tensor-parallel ranks");
  size(c, line, "cp", model.cp, "Context-parallel ranks");
  size(c, line, "ep", model.ep, "Expert-parallel ranks, folded into the other axes");
  size(c, line, "dp", model.dp, "Data-parallel ranks (default: as few as the experts need)");
  repeated(c, "--block", "FILE",
           "The body of every stage; or, given three times, of the first, middle and last",
           onto(model.blocks));
  c.add_flag("--expand", model.expand, "Write out every rank of the mesh, not one for each pipeline rank");
  repeated(
      c, "--set", "KEY=VALUE", "One of the framework's options, under its own name, or a size of a block",
      [&line](const std::string& text) { line.input.settings.push_back(read_setting(text, line.ranges)); });
}

void add_runtime(CLI::App& c, CommandLine& line) {
  flag(c, "--runtime", "NAME",
       "torch-lazy, torch-eager, torch-per-direction or torch-per-edge (default: the release's, or else "
       "lazy); then any of ,blocking "
       ",buffered ,ordered-launch ,cold-start",
       [&line](const std::string& text) { line.checks.runtime = parse_runtime(text); });
  flag(c, "--torch", "VERSION", "The release of PyTorch, such as 2.16 (default: the one that a file records)",
       [&line](const std::string& text) { line.input.releases.torch = &torch_release_named(text); });
}

void add_megatron(CLI::App& c, CommandLine& line) {
  flag(c, "--megatron", "VERSION",
       "The release of Megatron-Core, such as 0.21 (default: the one that a log names)",
       [&line](const std::string& text) { line.input.releases.megatron = &megatron_release_named(text); });
}

void add_checks(CLI::App& c, CommandLine& line) {
  choice<Lowering>(c, "--lowering", line.input.lowering,
                   {{"torch", Lowering::torch}, {"ideal", Lowering::ideal}},
                   "How an order gets its communication: torch (default) or ideal");
  add_runtime(c, line);
  repeated(c, "--assert", "EXPR", "Must hold on every compute step", onto(line.checks.assertions));
}

void add_job(CLI::App& c, CommandLine& line) {
  add_megatron(c, line);
  app::JobOptions& job = line.input.job;
  const auto job_size = [&c](const char* spelling, std::optional<Id>& target, const char* help) {
    return flag(c, spelling, "N", help,
                [spelling, &target](const std::string& text) { target = read_size(spelling, text); });
  };
  const auto add_variable = [&job](const std::string& text) {
    const std::size_t sign = text.find('=');
    if (sign == std::string::npos) throw InvalidInput("--env takes NAME=VALUE, not " + quote(text));
    job.env[text.substr(0, sign)] = text.substr(sign + 1);
  };
  for (CLI::Option* option :
       {flag(c, "--gpu", "NAME", "A100, H100, H200, B200, B300, GB200, GB300, or a file that describes one",
             into(job.gpu)),
        job_size("--gpus", job.gpus, "How many"),
        job_size("--global-batch", job.global_batch, "Sequences in one step"),
        job_size("--seq", job.seq, "Tokens in a sequence"),
        flag(c, "--model", "PATH", "The model's config.json, or its folder", into(job.model)),
        repeated(c, "--env", "NAME=VALUE", "A variable for a script; 1=VALUE is its first argument",
                 add_variable),
        number(c, "--launch", job.launch, 0, none, "Which of a script's launches, from 1")}) {
    option->group(job_group);
  }
}

void add_lengths(CLI::App& c, CommandLine& line) {
  flag(c, "--lengths", "FILE", "The real lengths of a step's sequences, one on each line",
       into(line.input.job.lengths))
      ->group(job_group);
}

void add_calibration(CLI::App& c, CommandLine& line) {
  repeated(c, "--calibrate", "LOG",
           "Fit the GPU to a run on your cluster: its Megatron log, or its FILE=SECONDS",
           onto(line.input.job.calibrations))
      ->group(job_group);
  flag(c, "--save-gpu", "FILE", "Write the calibrated GPU, for --gpu", into(line.saved_gpu))
      ->group(job_group);
}

void add_unroll(CLI::App& c, CommandLine& line) {
  c.add_flag("--unroll", line.input.unroll, "Simulate every microbatch, even where they repeat");
}

void add_format(CLI::App& c, CommandLine& line) {
  flag(c, "--format", "NAME",
       "Read a file as program, csv, block, script, yaml, toml, log, config or trace (default: detected)",
       [&line](const std::string& text) { line.input.format = format_named(text); });
}

void add_words(CLI::App& c, CommandLine& line) {
  c.add_option("words", line.input.job.words,
               "For a job: its model's config.json, a script's arguments, or overrides such as a.b=1")
      ->type_name("WORD");
}

void add_input(CLI::App& c, CommandLine& line) {
  flag(c, "file", "FILE",
       "A program (JSON), a PyTorch schedule (CSV), a block, or a job: a launch script, a YAML or TOML file, "
       "a log or a "
       "config.json; - is standard input",
       into(line.input.file));
  add_words(c, line);
  add_format(c, line);
  flag(c, "--schedule", "NAME", "A built-in schedule; `pipevet list` shows them", into(line.input.schedule));
  add_sizes(c, line, "Chunks on each rank (default: 2 where the schedule interleaves)");
  add_model(c, line);
  add_checks(c, line);
  add_job(c, line);
}

void add_costs(CLI::App& c, CommandLine& line, const char* help) {
  c.add_option("--cost", line.costs, help)->type_name("LIST|FILE")->allow_extra_args(false);
}

void add_output(CLI::App& c, CommandLine& line, const char* help) {
  flag(c, "-o,--output", "FILE", help, into(line.output));
}

void add_pictures(CLI::App& c, CommandLine& line) {
  flag(c, "--html", "FILE", "Write an interactive report, in one file", into(line.views.html));
  flag(c, "--svg", "FILE", "Write the timeline as a figure", into(line.views.svg));
}

void add_views(CLI::App& c, CommandLine& line) {
  flag(c, "--trace", "FILE", "Write a trace for Perfetto", into(line.views.trace));
  add_pictures(c, line);
}

void check_flags(CLI::App& c, CommandLine& line) {
  add_input(c, line);
  add_lengths(c, line);
  add_unroll(c, line);
  add_pictures(c, line);
  c.add_flag("--each", line.each, "Check each file on its own, and not as a part of one job");
  c.get_option("--microbatches")->description("Microbatches in one step; 8.. proves every count from 8 up");
}

void sim_flags(CLI::App& c, CommandLine& line) {
  add_input(c, line);
  add_lengths(c, line);
  add_calibration(c, line);
  add_unroll(c, line);
  add_costs(c, line, "Times, such as F=1,B=2,p2p=0.1,B@last=3,mb@2=1.5 or attn.F=4,dispatch=6");
  add_views(c, line);
}

void run_flags(CLI::App& c, CommandLine& line) {
  using enum exec::BackendKind;
  using enum exec::Dtype;
  add_input(c, line);
  exec::Settings& settings = line.run.settings;
  choice<exec::BackendKind>(c, "--backend", settings.backend, {{"cpu", cpu}, {"mpi", mpi}, {"nccl", nccl}},
                            "cpu (default): threads; mpi: processes; nccl: a process for each GPU");
  number(c, "--nproc", settings.nproc, 1, 1024,
         "Start this many nccl ranks on this host, in place of a launcher");
  choice<app::Work>(c, "--work", line.run.work, {{"train", app::Work::train}, {"replay", app::Work::replay}},
                    "train (default): a real model; replay: the costs, with messages of real size");
  choice<exec::Dtype>(c, "--dtype", line.run.dtype, {{"f64", f64}, {"f32", f32}, {"bf16", bf16}},
                      "f64 (default) or f32; on nccl, f32 (default) or bf16");
  number(c, "--tokens", settings.tokens, 1, 1U << 22U, "Tokens in a microbatch (default: 8)");
  number(c, "--hidden", settings.hidden, 1, 1U << 16U, "The hidden size (default: 32)");
  number(c, "--iterations", settings.iterations, 1, 1'000'000,
         "Steps to time, after one that warms up (default: 5)");
  c.add_option_function<double>(
       "--timeout", [&settings](double seconds) { settings.timeout = exec::Seconds(seconds); },
       "Call it a hang when nothing ends for this long (default: 10)")
      ->type_name("SECONDS")
      ->check(refuse_empty);
  c.add_flag("--force", line.run.force, "Run in spite of findings");
  add_costs(c, line, "For a replay: times in milliseconds, as for sim");
  add_views(c, line);
}

void export_flags(CLI::App& c, CommandLine& line) {
  add_input(c, line);
  flag(c, "--to", "FORMAT", "program, order-csv or comms-csv", [&line](const std::string& text) {
    line.export_format = export_format_named(text);
  })->required();
  add_output(c, line, "Write here, not to standard output");
}

void compare_flags(CLI::App& c, CommandLine& line) {
  c.add_option(
       "files", line.compared_files,
       "Programs (JSON) and PyTorch schedules (CSV); or jobs; or the traces of one run, and perhaps its job")
      ->type_name("FILE");
  add_format(c, line);
  repeated(c, "--schedule", "LIST",
           "Built-in schedules, each NAME or NAME:KEY=VALUE (default: all that take the sizes)",
           [&line](const std::string& list) {
             std::ranges::move(read_schedules(list), std::back_inserter(line.compared_schedules));
           });
  add_sizes(c, line, "Chunks on each rank, for the schedules that take any number (default: 2)");
  add_model(c, line);
  add_checks(c, line);
  add_costs(c, line, "Times, as for sim, of a stage of the schedule with the fewest");
  add_job(c, line);
  add_lengths(c, line);
  add_calibration(c, line);
  add_unroll(c, line);
  repeated(c, "--with", "FLAGS", "A variant of the job, as in --with='--micro-batch-size 2'",
           [&line](const std::string& text) { line.variants.push_back(read_variant(text)); });
  add_output(c, line, "Save the costs that traces show, for --cost");
  add_pictures(c, line);
}

void plan_flags(CLI::App& c, CommandLine& line) {
  flag(c, "file", "FILE", "A config.json, a launch script, a YAML or TOML file or a log; - is standard input",
       into(line.input.file));
  add_words(c, line);
  add_format(c, line);
  add_job(c, line);
  add_calibration(c, line);
  add_unroll(c, line);
  c.get_option("--gpu")->required();
  add_runtime(c, line);
}

void search_flags(CLI::App& c, CommandLine& line) {
  add_sizes(c, line, "Chunks on each rank (default: 1)");
  c.get_option("--pp")->required();
  c.get_option("--microbatches")->required();
  add_costs(c, line, "Times of a stage, such as F=2,I=2,W=1.5,p2p=0.1,F@last=3,mb@2=1.5");
  app::SearchOptions& search = line.search;
  number(c, "--max-activations", search.max_activations, 0, none,
         "The most (stage, microbatch) pairs that a rank may hold from F to W (default: any)");
  choice<Placement>(c, "--placement", search.placement, {{"looped", Placement::looped}, {"v", Placement::v}},
                    "looped or v (default: the faster)");
  c.add_option("--effort", search.effort, "Search this many times as long, from 0.01 to 1000 (default: 1)")
      ->type_name("N")
      ->check(refuse_empty);
  number(c, "--seed", search.seed, 0, none, "The same seed gives the same order (default: 0)");
  add_checks(c, line);
  add_output(c, line, "Write the order as PyTorch's CSV; - is standard output");
  add_views(c, line);
}

void diagnose_flags(CLI::App& c, CommandLine& line) {
  c.add_option("paths", line.diagnosed_paths,
               "Flight-recorder dumps, logs, or folders of them; and perhaps the job or its schedule")
      ->type_name("PATH")
      ->check(refuse_empty)
      ->required();
  flag(c, "--html", "FILE", "Draw who waits for whom, in one file", into(line.views.html));
}

constexpr std::array commands{
    Command{"check", "Verify a schedule, a range of sizes, or a block",
            "--schedule interleaved --pp 2..16 --vp 2..4 --microbatches 1..64", check_flags, check},
    Command{"sim", "Verify a schedule, then time and draw it",
            "--schedule combined --pp 4 --microbatches 8 --cost F=1,B=2,FB=2.5 --trace t.json", sim_flags,
            sim},
    Command{"compare", "Set schedules or jobs side by side, or a measured trace beside its simulation",
            "--schedule 1f1b,zbv,interleaved:vp=4 --pp 4 --microbatches 16 --cost F=2,B=4,p2p=0.1",
            compare_flags, compare},
    Command{"search", "Find the fastest order within a memory limit",
            "--pp 8 --vp 2 --microbatches 24 --cost F=10,I=10,W=6,p2p=1 --max-activations 12 -o order.csv",
            search_flags, search_order},
    Command{"plan", "Find the fastest layout of a model that fits a cluster",
            "config.json --gpu H100 --gpus 256 --global-batch 2048 --seq 4096", plan_flags, plan_job},
    Command{"run", "Verify a schedule, then train on it and compare with a serial run",
            "--schedule combined --pp 2 --microbatches 4 --layers 8 --ep 2", run_flags, run},
    Command{"diagnose", "Name the cause of a hang, from PyTorch's dumps or a log",
            "examples/dumps --html waits.html", diagnose_flags, diagnose},
    Command{"export", "Write a schedule in another format", "order.csv --to comms-csv -o lowered.csv",
            export_flags, export_input},
    Command{"list", "Show the built-in schedules, with their limits and options", "--json",
            [](CLI::App& /*command*/, CommandLine& /*line*/) {}, list},
    Command{"completion", "Print a script that makes bash complete these commands", "> pipevet.bash",
            [](CLI::App& /*command*/, CommandLine& /*line*/) {}, completion},
};

}  // namespace

std::span<const Command> all_commands() { return commands; }

}  // namespace pipevet::cli
