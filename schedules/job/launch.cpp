#include "schedules/job/launch.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "schedules/base/text.h"
#include "schedules/job/allocation.h"
#include "schedules/job/config/compose.h"
#include "schedules/job/trainers/trainers.h"

namespace pipevet {
namespace {

using megatron::Token;
using shell::Doubt;
using shell::Fields;
using shell::without_marks;

std::string explained(const Doubt& doubt) {
  const std::string remedy =
      doubt.variable.empty() ? "" : fmt::format(" (give --env {}=VALUE)", doubt.variable);
  if (doubt.what.starts_with('$') && doubt.what.substr(1) == doubt.variable) {
    return fmt::format("the script does not set {}{}", doubt.what, remedy);
  }
  return fmt::format("it rests on {}, which pipevet does not work out{}",
                     quote(split(doubt.what, '\n').front()), remedy);
}

bool wants_value(const std::string& word) {
  if (word.starts_with("--") && config::is_override(word)) return word.find('=') == std::string::npos;
  if (matches_any("--config --max_length --max-tokens-per-gpu --actor-num-* --rollout-max-*-len", word))
    return true;
  if (!megatron::is_modelled_flag(word)) return false;
  return !megatron::parse_flags(std::vector{word}).all().begin()->second.doubt.empty();
}

/// The position of the first word that matches any of some patterns, or the number of words.
std::size_t find_word(const Fields& words, std::string_view patterns) {
  const auto matches = [&](const std::string& word) { return matches_any(patterns, without_marks(word)); };
  return static_cast<std::size_t>(std::ranges::find_if(words, matches) - words.begin());
}

bool has_word(const Fields& words, std::string_view patterns) {
  return find_word(words, patterns) < words.size();
}

/// The position of the subcommand of a program, as in `megatron sft`, or the number of words.
std::size_t find_subcommand(const Fields& words, std::string_view program, std::string_view subcommands) {
  for (std::size_t i = 1; i < words.size(); ++i) {
    if (matches_any(program, words[i - 1]) && matches_any(subcommands, words[i])) return i;
  }
  return words.size();
}

class LaunchReader {
 public:
  LaunchReader(const shell::Call& call, const shell::Walk& walk, const shell::Submission& submission,
               Files& files, const ScriptInput& input)
      : call_(call), words_(call.words), walk_(walk), submission_(submission), files_(files), input_(input) {}

  /// Megatron-LM, and the frameworks that add flags to its parser.
  JobFile megatron() const {
    const auto is_flag = [](const std::string& word) {
      return megatron::is_modelled_flag(without_marks(word));
    };
    const auto flag = std::ranges::find_if(words_, is_flag);
    const auto program = std::find_if(words_.begin(), flag, [](auto& word) { return word.ends_with(".py"); });
    // Between a script's name and its first flag may stand words of its own.
    const auto is_own = [](const std::string& word) {
      return shell::is_certain(word) && !word.starts_with("--");
    };
    const auto first = program == flag ? flag : std::find_if_not(program + 1, flag, is_own);
    std::vector<Token> tokens = tokens_from(static_cast<std::size_t>(first - words_.begin()));
    const bool is_slime =
        has_word(words_, "--actor-num-nodes* --actor-num-gpus-per-node* --rollout-batch-size*");
    // miles has a program print the model's flags, for which the model's config can stand in.
    const auto is_models_flags = [&](const Token& token) {
      return is_slime && token.text.empty() && token.variable == "MODEL_ARGS";
    };
    const bool lacks_model = std::erase_if(tokens, is_models_flags) > 0;
    megatron::Arguments flags = megatron::parse_flags(tokens);
    refuse_overrides();

    JobFile job;
    if (is_slime) {
      job = trainers::read_slime(std::move(flags), input_.flags, lacks_model || has_word(words_, "*miles*"));
      if (lacks_model)
        job.assumed.emplace_back("MODEL_ARGS, which a program makes, describes the model and nothing else");
    } else if (flags.names("deepspeed")) {
      job = trainers::read_megatron_deepspeed(std::move(flags), input_.flags);
    } else {
      job.arguments = std::move(flags);
    }
    if (program != flag) note_other_model(without_marks(*program), job);
    return with_gpus(std::move(job), static_cast<std::size_t>(program - words_.begin()));
  }

  JobFile swift() const {
    const std::size_t command = find_subcommand(words_, "megatron */megatron", "sft pt rlhf");
    refuse_overrides();
    std::vector<Token> tokens = tokens_from(command + 1);
    Config variables;
    megatron::Arguments flags;
    if (!tokens.empty() && matches_any("*.yaml *.yml *.json", tokens.front().text)) {
      Config file = settings_in(tokens.front());
      variables = file.section("ENV");
      file.erase("ENV");
      flags = trainers::flags_from(file);
      tokens.erase(tokens.begin());
    }
    flags.override_with(megatron::parse_flags(tokens));
    for (const auto& [name, value] : call_.exported) {
      variables.set(
          name,
          {without_marks(value), {}, call_.file, call_.line, shell::is_certain(value) ? "" : "unknown"});
    }
    return trainers::read_swift(std::move(flags), input_.flags, variables);
  }

  [[noreturn]] JobFile swift_without_megatron() const {
    throw InvalidInput(
        "`swift` trains with Hugging Face's Trainer, which has no pipeline and is not modelled; "
        "pipevet reads ms-swift's `megatron` command",
        call_.file, {call_.line});
  }

  JobFile verl() const {
    const std::size_t module = std::min(find_word(words_, "verl.* recipe.*"), find_word(words_, "*=*") - 1);
    const std::string name = option("--config-name").value_or(Token()).text;
    Config config;
    const bool is_verls_own = matches_any("*ppo*trainer* *sft_trainer*", name) || name.empty();
    if (!is_verls_own) {
      config = settings_in(hydra_file(name));
    }
    apply_words(module + 1, config);
    config::interpolate(config, call_.exported);
    if (!has_word(words_, "*sft_trainer*")) return trainers::read_verl(config, name);
    // Hydra's choice of a group of settings has the name of the section that holds them.
    if (const std::size_t engine = find_word(words_, "engine=*"); engine < words_.size()) {
      config.set("model_engine", {tokens_from(engine).front().text.substr(7), {}, call_.file, call_.line});
    }
    return with_gpus(trainers::read_verl_sft(config), module);
  }

  JobFile torchtitan() const {
    const std::size_t module =
        std::min(find_word(words_, "*torchtitan.*train *train.py"), find_word(words_, "--job.*") - 1);
    if (option("--module")) {
      throw InvalidInput(
          fmt::format("this release of torchtitan has its settings in Python. {}", python_advice), call_.file,
          {call_.line});
    }
    const auto file = option("--job.config[_-]file");
    Config config = file ? settings_in(*file) : Config();
    config.set("job.launched", {"true", {}, call_.file, call_.line});
    apply_words(module + 1, config);
    return with_gpus(trainers::read_torchtitan(config), module);
  }

  JobFile nemo_rl() const {
    const auto file = option("--config");
    if (!file) {
      throw InvalidInput(
          "this command takes NeMo-RL's default settings; give their YAML file, with the overrides after it",
          call_.file, {call_.line});
    }
    Config config = settings_in(*file);
    apply_words(find_word(words_, "*run_*.py") + 1, config);
    config::interpolate(config, call_.exported);
    return trainers::read_nemo_rl(config);
  }

 private:
  /// An unset variable among the flags is simply nothing. Where a value should be, it is a doubt.
  std::vector<Token> tokens_from(std::size_t first) const {
    std::vector<Token> tokens;
    for (const std::string& marked : words_ | std::views::drop(first)) {
      // No file is named like a flag's value, such as the `[0]*3+[1]*58` of a layer pattern.
      const std::string word = shell::without_patterns(marked, walk_.doubts);
      Token token{without_marks(word), "", call_.file, call_.line};
      const std::vector<Id> doubts = shell::doubts_in(word);
      const auto is_hard = [&](Id doubt) { return walk_.doubts.at(doubt).kind == Doubt::value; };
      const auto hard = std::ranges::find_if(doubts, is_hard);
      const bool is_value = !tokens.empty() && wants_value(tokens.back().text);
      if (token.text.empty() && hard == doubts.end() && !is_value) continue;
      if (!doubts.empty()) {
        const Doubt& doubt = walk_.doubts.at(hard == doubts.end() ? doubts.front() : *hard);
        token = {token.text, explained(doubt), doubt.file, doubt.line, doubt.variable};
      }
      tokens.push_back(std::move(token));
    }
    return tokens;
  }

  /// The value of the last option that matches a pattern, as in `--config FILE` or `--config=FILE`.
  std::optional<Token> option(const std::string& pattern) const {
    const std::vector<Token> tokens = tokens_from(0);
    std::optional<Token> value;
    for (const Id i : ids(count(tokens))) {
      if (matches_any(pattern, tokens[i].text) && i + 1 < tokens.size()) value = tokens[i + 1];
      if (!matches_any(pattern + "=*", tokens[i].text)) continue;
      value = tokens[i];
      value->text.erase(0, value->text.find('=') + 1);
    }
    return value;
  }

  /// Hydra's folder of settings is relative to the program, which in a recipe lies beside the script.
  Token hydra_file(const std::string& name) const {
    namespace fs = std::filesystem;
    const std::string file = name.ends_with(".yaml") ? name : name + ".yaml";
    Token path = option("--config-path").value_or(Token{"config", "", call_.file, call_.line});
    const fs::path beside = fs::path(call_.file).parent_path() / fs::path(path.text).filename() / file;
    path.text = (fs::path(path.text) / file).string();
    if (!files_.size_of(path.text) && files_.size_of(beside)) path.text = beside.string();
    return path;
  }

  /// A relative path is tried from the working folder, and then from each folder that holds the script.
  Config settings_in(const Token& name) const {
    namespace fs = std::filesystem;
    fs::path path = name.text;
    for (fs::path folder = fs::absolute(call_.file); !files_.size_of(path) && folder.has_relative_path();) {
      folder = folder.parent_path();
      path = (folder / name.text).lexically_normal();
    }
    if (files_.size_of(path)) return config::load(files_.read(path), files_);
    throw InvalidInput(fmt::format("the job's settings are in {}, which is not here{}{}", quote(name.text),
                                   name.doubt.empty() ? "" : "; ", name.doubt),
                       name.file, {name.line});
  }

  /// Applies the overrides of the call, from this word on, and then the user's.
  void apply_words(std::size_t first, Config& config) const {
    std::vector<Token> tokens = tokens_from(first);
    for (const std::string& word : input_.overrides) tokens.push_back({word});
    config::apply_overrides(tokens, config);
  }

  void refuse_overrides() const {
    if (input_.overrides.empty()) return;
    throw InvalidInput(
        fmt::format("{} is no flag, and this job takes flags", quote(input_.overrides.front())), call_.file);
  }

  /// Megatron's other models have entry points of their own, which take the same flags.
  void note_other_model(const std::string& program, JobFile& job) const {
    const std::string name = std::filesystem::path(program).filename();
    if (matches_any("pretrain_t5* pretrain_retro* pretrain_ict* pretrain_vision*", name)) {
      throw InvalidInput(
          fmt::format("the architecture of {} has a pipeline that is not modelled", quote(program)),
          call_.file, {call_.line});
    }
    if (matches_any("pretrain_bert* pretrain_vlm* pretrain_mimo*", name)) {
      job.arguments.extras.unknown = "the architecture of " + quote(name);
    }
  }

  /// Adds the GPUs that the words before the program ask for, unless the job has said how many it has.
  JobFile with_gpus(JobFile job, std::size_t program) const {
    Fields launcher = call_.wrappers;
    std::ranges::copy(words_ | std::views::take(program), std::back_inserter(launcher));
    const shell::Submission& submission = call_.submission ? *call_.submission : submission_;
    const auto add = [&](const char* name, auto number) {
      if (number && !job.arguments.names(name))
        job.arguments.set(name, {std::to_string(*number), call_.file, call_.line});
    };
    add("world_size", count_gpus(submission, launcher, walk_.doubts));
    add("node_gpus", count_node_gpus(submission, launcher));
    return job;
  }

  const shell::Call& call_;
  const Fields& words_;
  const shell::Walk& walk_;
  const shell::Submission& submission_;
  Files& files_;
  const ScriptInput& input_;
};

using ReadLaunch = JobFile (LaunchReader::*)() const;

/// The reader for a command, or null if it starts no training.
ReadLaunch reader_of(const Fields& words) {
  const auto runs = [&](std::string_view program, std::string_view subcommands) {
    return find_subcommand(words, program, subcommands) < words.size();
  };
  if (runs("megatron */megatron", "sft pt rlhf")) return &LaunchReader::swift;
  if (runs("swift */swift", "sft pt rlhf")) return &LaunchReader::swift_without_megatron;
  if (runs("swift megatron", "export infer deploy rollout eval")) return nullptr;
  if (has_word(words, "verl.trainer.main_ppo* verl.trainer.*sft_trainer* actor_rollout_ref.actor.*=*"))
    return &LaunchReader::verl;
  if (has_word(words, "torchtitan.*train --job.config[_-]file*")) return &LaunchReader::torchtitan;
  if (has_word(words, "*run_*.py") &&
      has_word(words, "policy.*=* cluster.*=* checkpointing.*=* *examples/configs/*.yaml")) {
    return &LaunchReader::nemo_rl;
  }
  const auto is_flag = [](const std::string& word) {
    return megatron::is_modelled_flag(without_marks(word));
  };
  return std::ranges::any_of(words, is_flag) ? &LaunchReader::megatron : nullptr;
}

}  // namespace

bool starts_training(const Fields& words) { return reader_of(words) != nullptr; }

JobFile read_launch(const shell::Call& call, const shell::Walk& walk, const shell::Submission& submission,
                    Files& files, const ScriptInput& input) {
  return std::invoke(reader_of(call.words), LaunchReader(call, walk, submission, files, input));
}

}  // namespace pipevet
