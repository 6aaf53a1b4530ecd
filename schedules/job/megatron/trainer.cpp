#include "schedules/job/megatron/trainer.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "schedules/base/text.h"
#include "schedules/job/megatron/arguments.h"

namespace pipevet::megatron {
namespace {

constexpr auto renamed_fields = std::to_array<Key>({
    {"num_layers_in_first_pipeline_stage", "decoder_first_pipeline_num_layers"},
    {"num_layers_in_last_pipeline_stage", "decoder_last_pipeline_num_layers"},
    {"virtual_pipeline_model_parallel_size", "num_virtual_stages_per_pipeline_rank"},
    {"num_moe_experts", "num_experts"},
    {"gated_linear_unit", "swiglu"},
    {"fp8_param", "fp8_param_gather"},
});

}  // namespace

std::string_view argument_of_field(std::string_view field) {
  const auto* found = std::ranges::find(renamed_fields, field, &Key::key);
  return found == renamed_fields.end() ? field : found->argument;
}

std::string Trainer::key_of(std::string_view argument) const {
  if (notation == megatron_flags) return flag_of(argument);
  const std::string_view dashes = notation == own_flags ? "--" : "";
  if (const auto row = std::ranges::find(keys, argument, &Key::argument); row != keys.end()) {
    return fmt::format("{}{}", dashes, row->key);
  }
  if (open_section == "-") return {};
  const auto* renamed = std::ranges::find(renamed_fields, argument, &Key::argument);
  const bool is_field = notation == overrides && renamed != renamed_fields.end();
  return fmt::format("{}{}{}", dashes, open_section, is_field ? renamed->key : argument);
}

std::string Trainer::spelled(std::string_view argument, const std::string& value) const {
  if (notation == megatron_flags) return megatron::spelled(argument, {value});
  const std::string key = key_of(argument);
  if (key.empty()) return {};
  const KnownArgument* known = known_argument(argument);
  const bool is_list = known != nullptr && known->takes == Takes::list;
  if (notation == own_flags) return fmt::format("{} {}", key, is_list ? value : shell_quoted(value));
  std::string written = value;
  if (is_list && value != "null") {
    std::ranges::replace(written, ' ', ',');
    written = "[" + written + "]";
  } else if (written.find_first_of("(|*") != std::string::npos) {
    written = '"' + written + '"';  // Hydra's own grammar has these characters.
  }
  return fmt::format("{}={}", key, shell_quoted(written));
}

std::string Trainer::respelled(std::string_view text) const {
  if (notation == megatron_flags) return std::string(text);
  std::string result;
  for (std::size_t start = text.find("--"); start != std::string_view::npos; start = text.find("--")) {
    const std::string_view flag =
        text.substr(start, text.find_first_not_of("-abcdefghijklmnopqrstuvwxyz0123456789", start) - start);
    const FlagMeaning meaning = meaning_of(flag);
    std::string own = meaning.value == "false" ? spelled(meaning.name, "false") : key_of(meaning.name);
    if (meaning.known == nullptr || own.empty()) own = flag;
    result.append(text.substr(0, start)).append(own.substr(own.find_first_not_of('+')));
    text.remove_prefix(start + flag.size());
  }
  return result.append(text);
}

}  // namespace pipevet::megatron
