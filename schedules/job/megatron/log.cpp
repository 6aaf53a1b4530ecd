// Reads the arguments that Megatron prints as it starts, and the figures that it prints as it goes.

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>

#include "schedules/base/text.h"
#include "schedules/job/megatron/unmodelled.h"
#include "schedules/job/readers.h"
#include "schedules/job/trainers/trainers.h"

namespace pipevet {
namespace megatron {
namespace {

/// A Python value, as the same argument would be on the command line.
std::string as_flag_value(std::string_view name, std::string_view value) {
  if (value == "True" || value == "False") return value == "True" ? "true" : "false";
  static const std::map<std::string_view, std::string_view> dtypes{{"torch.float32", "fp32"},
                                                                   {"torch.bfloat16", "bf16"},
                                                                   {"torch.float16", "fp16"},
                                                                   {"torch.uint8", "fp8"}};
  if (const auto found = dtypes.find(value); found != dtypes.end()) return std::string(found->second);
  if (value.starts_with("AttnBackend.")) return std::string(value.substr(value.find('.') + 1));
  std::string text(value);
  if (value.starts_with('[') && !name.ends_with("_freq")) {
    std::erase_if(text, [](char c) { return c == '[' || c == ']' || c == '\'' || c == ','; });
  }
  return text;
}

class LogReader {
 public:
  explicit LogReader(const std::string& file) : file_(file) {}

  void read(std::string_view line) {
    ++line_;
    if (line.find("- end of arguments -") != std::string_view::npos) {
      ended_ = true;
    } else if (line.find("- arguments -") != std::string_view::npos) {
      // A log of several runs is read for its last.
      job_ = {};
      times_.clear();
      unknown_.clear();
      start_ = line_;
      ended_ = false;
    } else if (start_ != 0 && !ended_) {
      read_argument(line);
    } else {
      read_figures(line);
      read_versions(line);
    }
  }

  JobFile finish() && {
    if (start_ == 0) {
      throw InvalidInput(
          "this log lacks the `arguments` that Megatron prints as it starts; give rank 0's "
          "output from its beginning",
          file_);
    }
    if (!ended_) {
      throw InvalidInput("the arguments that start here are cut off before their end", file_, {start_});
    }
    undo_derivations(job_.arguments);
    if (job_.arguments.names("actor_num_nodes")) {
      const Measured measured = job_.measured;
      job_ = trainers::read_slime(std::move(job_.arguments), {});
      job_.flags_left.reset();
      job_.measured = measured;
    }
    for (const auto& [framework, version] : versions_) {
      if (auto doubt = job_.releases.take_recorded(framework, version))
        job_.findings.push_back({.severity = Severity::warning, .message = std::move(*doubt), .file = file_});
    }
    if (!unknown_.empty()) {
      job_.assumed.push_back(fmt::format("no effect of {}{}, which pipevet does not know",
                                         fmt::join(unknown_ | std::views::take(8), ", "),
                                         unknown_.size() > 8 ? " and others" : ""));
    }
    // The first iteration compiles kernels and opens connections. The next may be slow too, so of two
    // middle times the shorter is taken.
    if (times_.size() > 1) {
      std::sort(times_.begin() + 1, times_.end());
      job_.measured.step_s = times_[times_.size() / 2] / 1000;
    }
    return std::move(job_);
  }

 private:
  /// The name stands behind whatever the launcher puts on each line. Dots pad it to a fixed width, so that a
  /// long name has one dot after it, or none.
  void read_argument(std::string_view line) {
    constexpr std::ptrdiff_t padded_width = 48;
    const auto in_name = [](char c) { return c == '_' || std::isalnum(static_cast<unsigned char>(c)) != 0; };
    while (!line.empty()) {
      const auto* const start = std::ranges::find_if(line, in_name);
      const auto* const end = std::find_if_not(start, line.end(), in_name);
      line = {end, line.end()};
      if (line.starts_with(" ..") || (end - start >= padded_width - 1 && line.starts_with(' '))) {
        line.remove_prefix(std::min(line.find_first_not_of('.', 1), line.size()));
        return set_argument({start, end}, trim(line));
      }
    }
  }

  /// A log does not say which arguments were given, so one of unknown meaning is taken as a default.
  void set_argument(std::string_view name, std::string_view value) {
    const KnownArgument* known = known_argument(name);
    if ((known != nullptr && known->is_megatrons()) || trainers::is_read_by_slime(std::string(name))) {
      job_.arguments.set(name, {as_flag_value(name, value), file_, line_});
    } else if (value == "True") {
      unknown_.emplace_back(name);
    }
  }

  /// Megatron names the versions just before its arguments.
  void read_versions(std::string_view line) {
    for (const auto& [framework, label] :
         {std::pair{"torch", "> PyTorch version ."}, {"megatron", "> Megatron-Core version ."}}) {
      if (line.find(label) != std::string_view::npos) versions_[framework] = split(trim(line), ' ').back();
    }
  }

  static std::optional<double> figure_after(std::string_view label, std::string_view line) {
    const std::size_t start = line.find(label);
    if (start == std::string_view::npos) return std::nullopt;
    line = trim(line.substr(start + label.size()));
    const auto figure = parse_number<double>(line.substr(0, line.find_first_not_of("0123456789.")));
    return figure > 0.0 ? figure : std::nullopt;
  }

  void read_figures(std::string_view line) {
    if (const auto ms = figure_after("elapsed time per iteration (ms):", line)) times_.push_back(*ms);
    if (const auto mib = figure_after("max allocated:", line)) {
      job_.measured.peak_gib = std::max(job_.measured.peak_gib.value_or(0), *mib / 1024);
    }
    if (const auto size = figure_after("padded vocab (size:", line)) {
      job_.arguments.set("vocab_size", {fmt::format("{:.0f}", *size), file_, line_});
    }
  }

  /// Megatron has worked some arguments out from others, and they must follow if the user changes those.
  static void undo_derivations(Arguments& arguments) {
    const auto chunks = arguments.number("virtual_pipeline_model_parallel_size");
    if (chunks && !arguments.text("num_layers_per_virtual_pipeline_stage") &&
        !arguments.text("pipeline_model_parallel_layout") && !arguments.text("hybrid_layer_pattern")) {
      arguments.set("num_virtual_stages_per_pipeline_rank",
                    arguments.all().at("virtual_pipeline_model_parallel_size"));
    }
    arguments.erase("virtual_pipeline_model_parallel_size");
    if (!chunks) {
      arguments.erase("overlap_p2p_comm");
      arguments.erase("align_param_gather");
    }
    drop_ineffective(arguments);
    if (arguments.text("expert_tensor_parallel_size") == arguments.text("tensor_model_parallel_size")) {
      arguments.erase("expert_tensor_parallel_size");
    }
    // Beside a schedule of sizes, the global batch that is printed is a placeholder.
    if (arguments.uses("step_batch_size_schedule")) arguments.erase("global_batch_size");
    // What Megatron took from a checkpoint is in the log already.
    arguments.erase("use_checkpoint_args");
    arguments.erase("use_mp_args_from_checkpoint_args");
  }

  const std::string& file_;
  JobFile job_;
  std::vector<double> times_;
  std::map<std::string, std::string> versions_;
  std::vector<std::string> unknown_;  ///< The switches that are on, among the arguments without a row.
  Id line_ = 0;
  Id start_ = 0;
  bool ended_ = false;
};

}  // namespace
}  // namespace megatron

JobFile read_log(const Source& source) {
  // A job that was killed leaves runs of zeros in its log.
  Source text = source;
  if (!text.text.starts_with("\xFF\xFE") && !text.text.starts_with("\xFE\xFF")) std::erase(text.text, '\0');
  text.text = plain_text(text);
  megatron::LogReader reader(source.file);
  for (const auto line : std::views::split(text.text, '\n')) reader.read({line.begin(), line.end()});
  return std::move(reader).finish();
}

}  // namespace pipevet
