#pragma once

#include <set>
#include <span>

#include "schedules/formats/config.h"
#include "schedules/formats/files.h"
#include "schedules/job/megatron/arguments.h"
#include "schedules/job/shell/variables.h"

/// Builds a job's settings as Hydra, OmegaConf and their like do: from files that inherit from one another,
/// from overrides on a command line, and from references to other values. Every function throws InvalidInput.
namespace pipevet::config {

/// A YAML or TOML file, over the files that its `defaults` or `extends` name.
Config load(const Source& source, Files& files);

/// Whether a word of a command line starts an override: `a.b=1`, `+a=1`, `~a.b` or `--a.b`.
bool is_override(std::string_view word);
/// The key that such a word sets, or nothing if it is no override.
std::string key_of_override(std::string_view word);
/// Applies overrides in Hydra's notation (`a.b=1`) or in torchtitan's (`--a.b 1`). Other words are passed
/// over, unless they are unknown and so might be overrides.
void apply_overrides(std::span<const megatron::Token> words, Config& config);

/// The environment variables that references have asked for.
struct Consulted {
  std::set<std::string> given{};  ///< Those that are set.
  /// For each key that rests on the default of a variable that is not set, that variable.
  std::map<std::string, std::string> unset{};
};
/// Replaces each `${...}` by its value. A value that cannot be worked out gets a doubt.
Consulted interpolate(Config& config, const shell::Environment& variables);

}  // namespace pipevet::config
