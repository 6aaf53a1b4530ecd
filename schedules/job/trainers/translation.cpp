#include "schedules/job/trainers/translation.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "schedules/base/text.h"

namespace pipevet::trainers {
namespace {

/// Fields of Megatron-Core's config classes that say the opposite of an argument.
constexpr auto opposite_fields = std::to_array<Key>({
    {"share_embeddings_and_output_weights", "untie_embeddings_and_output_weights"},
    {"grad_reduce_in_fp32", "grad_reduce_in_bf16"},
});

/// Fields that have no argument, and change little or follow from others.
constexpr std::string_view harmless_fields =
    "bias_activation_fusion deallocate_pipeline_outputs persist_layer_norm *_dtype _target_ _override_ lr_* "
    "betas "
    "batch_p2p_* parallel_output perform_initialization check_for_* average_in_collective";

bool is_off(const Argument& argument) {
  const std::string& value = argument.value;
  return argument.doubt.empty() &&
         (value.empty() || value == "false" || value == "None" || parse_number<double>(value) == 0.0);
}

/// Hydra wants a plus sign before a key that its user adds.
std::string_view without_plus(std::string_view key) { return key.substr(key.find_first_not_of('+')); }

}  // namespace

Argument argument_from(const Config::Value& value, std::string_view name) {
  Argument argument{.value = value.text,
                    .file = value.file,
                    .line = value.line,
                    .doubt = value.doubt,
                    .variable = value.variable};
  if (value.is_null() || (value.items && value.items->empty())) {
    argument.value = "None";
  } else if (const auto truth = value.truth()) {
    argument.value = *truth ? "true" : "false";
  } else if (value.items && !name.ends_with("_freq")) {
    argument.value = fmt::to_string(fmt::join(*value.items, " "));
  }
  return argument;
}

Translation::Translation(const Trainer& trainer, Arguments settings, const Arguments& users_flags)
    : trainer_(trainer), settings_(std::move(settings)) {
  job_.arguments.trainer = &trainer;
  Arguments& left = job_.flags_left.emplace();
  for (const auto& [name, flag] : users_flags.all()) {
    const auto row = std::ranges::find(trainer.keys, name, &Key::key);
    if (row == trainer.keys.end()) {
      (megatron::known_argument(name) == nullptr ? settings_ : left).set(name, flag);
    } else if (name.ends_with("_parallel_size") || name.starts_with("recompute_")) {
      // It may pin an axis of a plan.
      left.set(row->argument, flag.value == "none" ? Argument{"None"} : flag);
    } else {
      settings_.set(name, flag);
    }
  }
  if (trainer.uses_parser) return;
  // What is a flag of Megatron-LM by name has none of its parser's rules here.
  const Arguments flags = settings_;
  for (auto [name, argument] : flags.all()) {
    if (argument.key.empty()) argument.key = argument.flag;
    argument.flag.clear();
    settings_.set(name, std::move(argument));
  }
}

Translation::Translation(const Trainer& trainer, const Config& settings) : trainer_(trainer) {
  job_.arguments.trainer = &trainer;
  for (const auto& [key, value] : settings.all()) {
    Argument argument = argument_from(value, key);
    argument.key = key;
    settings_.set(key, std::move(argument));
  }
}

void Translation::drop(std::string_view patterns) {
  std::vector<std::string> dropped;
  for (const auto& [key, setting] : settings_.all()) {
    if (matches_any(patterns, key)) dropped.push_back(key);
  }
  for (const std::string& key : dropped) settings_.erase(key);
}

void Translation::take_field(std::string_view field, Argument argument, bool has_defaults) {
  if (const auto* opposite = std::ranges::find(opposite_fields, field, &Key::key);
      opposite != opposite_fields.end()) {
    if (argument.value == "true" || argument.value == "false")
      argument.value = is_off(argument) ? "true" : "false";
    return job_.arguments.set(opposite->argument, std::move(argument));
  }
  const std::string name(megatron::argument_of_field(field));
  if (const megatron::KnownArgument* known = megatron::known_argument(name)) {
    if (known->takes == megatron::Takes::nothing && (argument.value == "0" || argument.value == "1")) {
      argument.value = is_off(argument) ? "false" : "true";
    }
    // A field and its argument may both be given, and then the one that is set holds.
    if (argument.value != "None" || !job_.arguments.names(name))
      job_.arguments.set(name, std::move(argument));
  } else if (!is_off(argument) && !matches_any(harmless_fields, name) &&
             (!has_defaults || argument.value == "true")) {
    job_.arguments.set(name, std::move(argument));
  }
}

void Translation::take_keys(bool has_defaults) {
  for (const auto& [name, setting] : settings_.all()) {
    const std::string& key = name;
    const auto own =
        std::ranges::find_if(trainer_.keys, [&](const Key& row) { return without_plus(row.key) == key; });
    const auto section = std::ranges::find_if(trainer_.keys, [&](const Key& row) {
      return row.key.ends_with('*') && key.starts_with(row.key.substr(0, row.key.size() - 1));
    });
    if (own != trainer_.keys.end()) {
      job_.arguments.set(own->argument, setting);
    } else if (matches_any(trainer_.memory_savers, key)) {
      if (!is_off(setting)) job_.arguments.set(key, setting);
    } else if (section != trainer_.keys.end() && !matches_any(trainer_.passed_over, key)) {
      take_field(std::string_view(key).substr(section->key.size() - 1), setting, has_defaults);
    }
  }
}

void Translation::fill(std::string_view flags) {
  const Arguments defaults = megatron::defaults_of(flags);
  for (const auto& [name, argument] : defaults.all()) {
    if (!job_.arguments.names(name)) job_.arguments.set(name, argument);
  }
}

bool Translation::derive(std::string_view name, const std::vector<Term>& terms, const Formula& formula) {
  Argument result;
  std::vector<double> numbers;
  for (const auto& [key, otherwise] : terms) {
    if (const auto found = settings_.all().find(key); found != settings_.all().end()) {
      if (!found->second.doubt.empty()) {
        job_.arguments.set(name, found->second);
        return true;
      }
      if (result.line == 0)
        result = {.file = found->second.file, .line = found->second.line, .key = settings_.label(key)};
    }
    const std::optional<Id> number = settings_.number(key, 0);
    if (!number && !otherwise) return false;
    numbers.push_back(number ? *number : otherwise.value_or(0));
  }
  result.value = fmt::format("{:.0f}", std::floor(formula(numbers)));
  job_.arguments.set(name, std::move(result));
  return true;
}

bool Translation::product(std::string_view name, const std::vector<Term>& terms) {
  return derive(name, terms,
                [](const auto& n) { return std::accumulate(n.begin(), n.end(), 1.0, std::multiplies()); });
}

bool Translation::sum(std::string_view name, const std::vector<Term>& terms) {
  return derive(name, terms, [](const auto& n) { return std::accumulate(n.begin(), n.end(), 0.0); });
}

void Translation::name_model(std::initializer_list<std::string_view> keys) {
  job_.needs_config = true;
  for (const std::string_view key : keys) {
    const auto found = settings_.all().find(key);
    if (found == settings_.all().end() || is_off(found->second) || found->second.value == "true") continue;
    job_.model_name = found->second.value;
    return;
  }
}

void Translation::pair_samples(const Term& key) {
  derive("global_batch_size", {key}, [](const auto& n) { return 2 * n[0]; });
  force("--sequences-per-sample 2 --sequences-per-batch-unit 2");
  job_.assumed.emplace_back("each sample is two sequences, a chosen and a rejected one");
}

void Translation::note_other_models() {
  job_.assumed.emplace_back(
      "the rollout engine and any other model hold no GPU memory while this one trains");
}

}  // namespace pipevet::trainers
