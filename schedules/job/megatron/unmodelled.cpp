#include "schedules/job/megatron/unmodelled.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "schedules/base/text.h"
#include "schedules/job/megatron/model.h"

namespace pipevet::megatron {
namespace {

/// An argument that has an effect only in some jobs.
struct Conditional {
  std::string_view name;
  bool (*has_effect)(const Arguments&);
};

std::string value_in(const Arguments& arguments, std::string_view name, std::string_view otherwise) {
  const auto found = arguments.all().find(name);
  return found == arguments.all().end() || found->second.value == "None" ? std::string(otherwise)
                                                                         : found->second.value;
}

bool shards_beyond_tp(const Arguments& arguments) {
  return value_in(arguments, "tensor_parallel_num_weight_shards", "1") !=
         value_in(arguments, "tensor_model_parallel_size", "1");
}

bool shards_experts_beyond_tp(const Arguments& arguments) {
  const std::string tp = value_in(arguments, "tensor_model_parallel_size", "1");
  return value_in(arguments, "expert_tensor_parallel_num_weight_shards", "1") !=
         value_in(arguments, "expert_tensor_parallel_size", tp);
}

constexpr auto conditionals = std::to_array<Conditional>({
    {"apply_rope_fusion", [](const Arguments& a) { return a.text("position_embedding_type") == "rope"; }},
    {"bias_swiglu_fusion", [](const Arguments& a) { return a.is_on("swiglu"); }},
    {"bias_gelu_fusion",
     [](const Arguments& a) { return a.is_on("add_bias_linear", true) && !a.is_on("swiglu"); }},
    {"masked_softmax_fusion", [](const Arguments& a) { return a.text("transformer_impl") == "local"; }},
    {"tensor_parallel_num_weight_shards", shards_beyond_tp},
    {"expert_tensor_parallel_num_weight_shards", shards_experts_beyond_tp},
});

bool has_effect(const Arguments& arguments, std::string_view name) {
  const auto* found = std::ranges::find(conditionals, name, &Conditional::name);
  return found == conditionals.end() || found->has_effect(arguments);
}

/// The argument as flags, without a value that is long or in doubt.
std::string briefly(std::string_view name, const Argument& argument) {
  const bool brief = argument.doubt.empty() && argument.value.size() <= 24;
  if (!argument.key.empty() && !argument.key.starts_with("--")) {
    const std::string key = argument.key.substr(argument.key.size() > 32 ? argument.key.rfind('.') + 1 : 0);
    return brief ? fmt::format("{}={}", key, shell_quoted(argument.value)) : key;
  }
  if (!argument.key.empty())
    return brief ? fmt::format("{} {}", argument.key, shell_quoted(argument.value)) : argument.key;
  return brief ? spelled(name, argument) : shell_quoted(flag_of(name));
}

/// What is read elsewhere counts as modelled.
Treatment treatment_of(const Arguments& arguments, const std::string& name) {
  const KnownArgument* known = known_argument(name);
  if (known == nullptr)
    return matches_any(arguments.trainer->memory_savers, name) ? Treatment::memory : Treatment::time;
  if (known->treatment == Treatment::foreign && arguments.trainer->complete == nullptr)
    return Treatment::time;
  return known->is_megatrons() && known->treatment != Treatment::architecture ? known->treatment
                                                                              : Treatment::modelled;
}

Finding undecided_at(const Arguments& arguments, std::string_view name, std::string message,
                     std::string hint = {}) {
  Finding finding = arguments.refusal_at({name}, std::move(message), std::move(hint));
  finding.rule = Rule::undecided;
  finding.severity = Severity::warning;
  return finding;
}

}  // namespace

void refuse_unreadable(const Arguments& arguments) {
  if (arguments.uses("yaml_cfg")) {
    arguments.refuse(
        "yaml_cfg", "with --yaml-cfg Megatron replaces every flag by that file, which pipevet does not read");
  }
  for (const char* name :
       {"decoder_num_layers", "decoder_seq_length", "encoder_pipeline_model_parallel_size"}) {
    if (!arguments.uses(name)) continue;
    arguments.refuse(name,
                     fmt::format("with {} the model has an encoder and a decoder, an architecture whose "
                                 "pipeline is not modelled",
                                 flag_of(name)));
  }
}

bool has_plug_in(const Arguments& arguments) {
  const std::string spec = value_in(arguments, "spec", "local");
  return !spec.empty() && spec != "local" && !spec.starts_with("megatron.core.models.");
}

/// The model's config describes whatever layers a plug-in builds from it.
std::string unknown_architecture(const Arguments& arguments) {
  const bool has_pattern = !hybrid_pattern_name(arguments).empty();
  const std::string spec = value_in(arguments, "spec", "");
  const bool builds_hybrid =
      spec.find("mamba") != std::string::npos || spec.find("hybrid") != std::string::npos;
  if (!arguments.has_config) {
    if (has_plug_in(arguments)) {
      return fmt::format("the layers that --spec {} builds, unless it is given the model's config.json",
                         quote(spec));
    }
    if (const std::string provider = value_in(arguments, "model_provider", "gpt");
        !matches_any("gpt mamba hybrid", provider)) {
      return "the model of --model-provider " + quote(provider);
    }
    if (builds_hybrid && !has_pattern) return "a hybrid model whose layers no pattern lists";
    if (has_pattern && !builds_hybrid && arguments.trainer->uses_parser) {
      return "a hybrid pattern without Megatron's own --spec, since a fork may give its letters other "
             "meanings";
    }
    if (value_in(arguments, "position_embedding_type", "") == "mrope" ||
        arguments.flagged("disable_vision_class_token")) {
      return "a vision tower, unless it is given the model's config.json";
    }
  }
  for (const auto& [name, argument] : arguments.all()) {
    const KnownArgument* known = known_argument(name);
    if (known == nullptr || known->treatment != Treatment::architecture || !arguments.uses(name)) continue;
    if (!has_pattern || name.find("hybrid") == std::string::npos)
      return "the architecture of " + briefly(name, argument);
  }
  return {};
}

void list_unmodelled(const Arguments& arguments, Job& job) {
  for (const auto& [name, argument] : arguments.all()) {
    const KnownArgument* known = known_argument(name);
    const Treatment treatment = treatment_of(arguments, name);
    if (treatment == Treatment::modelled || (known != nullptr && known->is_passed_over())) continue;
    if (!arguments.uses(name) || !has_effect(arguments, name)) continue;

    const std::string flag = briefly(name, argument);
    job.not_modelled.push_back(flag);
    if (treatment == Treatment::time || treatment == Treatment::removed) continue;
    job.memory_savers.push_back(flag);
    if (treatment == Treatment::schedule) {
      job.warnings.push_back(undecided_at(
          arguments, name,
          fmt::format("with {} the job runs another schedule than the one that is checked", flag)));
    } else if (treatment == Treatment::elsewhere) {
      job.warnings.push_back(undecided_at(
          arguments, name,
          fmt::format("with {} Megatron takes settings from a checkpoint, which pipevet does not read", flag),
          fmt::format("give the job's log, or if the checkpoint agrees with the flags, `-- {} false`",
                      flag)));
    }
  }
}

void drop_ineffective(Arguments& arguments) {
  for (const Conditional& conditional : conditionals) {
    if (!conditional.has_effect(arguments)) arguments.erase(conditional.name);
  }
}

}  // namespace pipevet::megatron
