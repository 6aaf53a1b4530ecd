#include "schedules/job/missing.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "schedules/base/text.h"
#include "schedules/job/megatron/model.h"

namespace pipevet {
namespace {

class Gaps {
 public:
  Gaps(const megatron::Arguments& arguments, const JobFile& file) : arguments_(arguments), file_(file) {}

  void find_absent(Needs needs) {
    const bool has_layers = is_set("num_layers") || !megatron::hybrid_pattern_name(arguments_).empty();
    if (file_.needs_config && !has_layers) {
      add(fmt::format("its model{}; give the model's config.json",
                      file_.model_name.empty()
                          ? ""
                          : fmt::format(", since {} is neither a folder here nor in the Hugging Face cache",
                                        quote(file_.model_name))),
          &Additions::words, "CONFIG.json");
    } else {
      if (!has_layers) add_flag("num_layers");
      for (const char* name : {"hidden_size", "num_attention_heads"}) add_flag(name);
      if (needs.vocabulary && !is_set("vocab_size") && !is_set("padded_vocab_size")) {
        add("its vocabulary, which only its tokenizer knows; give the model's config.json, or end the "
            "command with `-- --vocab-size N`",
            &Additions::flags, "--vocab-size N");
      }
    }
    const auto gpus = arguments_.all().find("world_size");
    if (!is_set("world_size") || !gpus->second.doubt.empty())
      add("its number of GPUs; give --gpus N", &Additions::options, "--gpus N");
    if (needs.global_batch && !is_set("global_batch_size")) {
      add("its global batch; give --global-batch N", &Additions::options, "--global-batch N");
    }
    if (!is_set("seq_length")) add("its sequence length; give --seq N", &Additions::options, "--seq N");
    add_flag("micro_batch_size");
  }

  /// Arguments that rest on one variable are asked for once.
  void find_doubts() {
    std::set<std::string> variables;
    for (const auto& [name, argument] : arguments_.all()) {
      const megatron::KnownArgument* known = megatron::known_argument(name);
      const bool is_read =
          known != nullptr && (known->treatment == megatron::Treatment::modelled || !known->is_megatrons());
      if (argument.doubt.empty() || !is_read || name == "world_size" || name == "node_gpus") continue;
      if (!argument.variable.empty() && !variables.insert(argument.variable).second) continue;
      try {
        arguments_.text(name);
      } catch (const InvalidInput& error) {
        errors_.push_back(error);
      }
      if (argument.variable.empty()) {
        additions_.flags.push_back(megatron::flag_of(name) + " VALUE");
      } else {
        additions_.options.push_back(fmt::format("--env {}=VALUE", argument.variable));
      }
    }
  }

  /// A script that lacks its arguments leaves many variables unset, which are no cause of their own.
  void refuse(const std::string& file_name, const InvalidInput* cause) {
    if (errors_.empty()) return;
    if (!file_.parameters.empty() && has_doubts()) throw lacks_arguments(file_.parameters, *cause, file_name);
    const auto is_cause = [&](const InvalidInput& error) {
      return std::string_view(error.what()) == cause->what();
    };
    if (cause != nullptr && cause->place().line != 0 && std::ranges::none_of(errors_, is_cause) &&
        !has_doubts()) {
      errors_.push_back(*cause);
    }
    if (errors_.size() == 1) {
      const InvalidInput& only = errors_.front();
      throw IncompleteJob(
          InvalidInput(only.what(), only.file().empty() ? file_name : only.file(), only.place()), additions_);
    }
    InvalidInput all(fmt::format("the job leaves {} things open", errors_.size()), file_name);
    for (const InvalidInput& error : errors_) {
      all.details.push_back(error.place().line == 0
                                ? error.what()
                                : fmt::format("{}: {}", locate(error.file(), error.place()), error.what()));
    }
    throw IncompleteJob(all, additions_);
  }

 private:
  using Additions = IncompleteJob::Additions;

  bool is_set(std::string_view name) const {
    const auto found = arguments_.all().find(name);
    return found != arguments_.all().end() && found->second.value != "None";
  }
  bool has_doubts() const { return errors_.size() > absent_; }

  void add(const std::string& what, std::vector<std::string> Additions::* where, std::string words) {
    errors_.emplace_back("the job does not say " + what);
    (additions_.*where).push_back(std::move(words));
    ++absent_;
  }

  void add_flag(std::string_view name) {
    if (is_set(name)) return;
    const megatron::Trainer& trainer = *arguments_.trainer;
    const bool has_key = std::ranges::count(trainer.keys, name, &megatron::Key::argument) > 0;
    const std::string words = has_key ? trainer.spelled(name, "N") : megatron::flag_of(name) + " N";
    errors_.emplace_back(fmt::format("the job lacks {}; end the command with `-- {}`",
                                     words.substr(0, words.size() - 2), words));
    additions_.flags.push_back(words);
    ++absent_;
  }

  const megatron::Arguments& arguments_;
  const JobFile& file_;
  std::vector<InvalidInput> errors_;
  std::size_t absent_ = 0;  ///< How many of `errors_` are for what is absent, and not in doubt.
  Additions additions_;
};

}  // namespace

IncompleteJob lacks_arguments(const std::vector<std::string>& parameters, const InvalidInput& cause,
                              const std::string& file) {
  InvalidInput error(fmt::format("the script takes {} after its name: {}",
                                 plural(parameters.size(), "argument"), fmt::join(parameters, " ")),
                     file);
  error.details.push_back(fmt::format("Without them, {}", cause.what()));
  return {error, {.words = parameters}};
}

void require_complete(const megatron::Arguments& arguments, const JobFile& file, const std::string& file_name,
                      Needs needs, const InvalidInput* cause) {
  Gaps gaps(arguments, file);
  gaps.find_absent(needs);
  if (cause != nullptr) gaps.find_doubts();
  gaps.refuse(file_name, cause);
}

}  // namespace pipevet
