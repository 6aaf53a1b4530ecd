#pragma once

#include <functional>

#include "schedules/job/readers.h"

/// The frameworks whose settings are not Megatron-LM's flags. Each is a file of this folder, with a Trainer
/// that is mostly a table, and the defaults that the framework applies.
namespace pipevet::trainers {

using megatron::Argument;
using megatron::Arguments;
using megatron::Key;
using megatron::Trainer;

/// A config's value, as Megatron's flag for the argument `name` would take it.
Argument argument_from(const Config::Value& value, std::string_view name);

/// Turns a trainer's settings into a job's arguments. Every member throws InvalidInput.
class Translation {
 public:
  /// `settings` are under the trainer's own names, which for flags have underscores and no dashes before
  /// them.
  /// Those of the user's flags that are the trainer's own are laid over them.
  Translation(const Trainer& trainer, Arguments settings, const Arguments& users_flags);
  Translation(const Trainer& trainer, const Config& settings);

  /// The trainer's settings, whose accessors name them as their user wrote them.
  const Arguments& settings() const { return settings_; }
  /// The arguments so far.
  Arguments& arguments() { return job_.arguments; }
  JobFile& job() { return job_; }

  /// Leaves out the settings that match any of these patterns, such as those of a feature that is off.
  void drop(std::string_view patterns);
  /// Gives each setting that the trainer's keys cover to its argument. One that is in a section and is no
  /// argument is listed as not modelled; if `has_defaults`, only if it is a switch that is on, since a file
  /// that holds every default does not say which were changed.
  void take_keys(bool has_defaults = false);
  /// Applies the trainer's defaults, given as Megatron's flags, to the arguments that are not set.
  void fill(std::string_view flags);
  /// Sets the arguments that the trainer sets whatever its user says.
  void force(std::string_view flags) { job_.arguments.override_with(megatron::defaults_of(flags)); }

  /// A setting that is a whole number, and its default if it has one.
  struct Term {
    std::string_view key;
    std::optional<Id> otherwise{};
  };
  using Formula = std::function<double(const std::vector<double>&)>;
  /// Sets an argument to a formula of some settings, and returns true; or returns false if one is absent. A
  /// doubt about one becomes the argument's.
  bool derive(std::string_view name, const std::vector<Term>& terms, const Formula& formula);
  bool product(std::string_view name, const std::vector<Term>& terms);
  bool sum(std::string_view name, const std::vector<Term>& terms);

  /// Says that the model is the one that the first of these settings names. The job needs its config.
  void name_model(std::initializer_list<std::string_view> keys);
  /// Notes that each sample is a chosen and a rejected sequence. `key` is the setting of the global batch.
  void pair_samples(const Term& key);
  /// Adds a reason why the trainer would not start, at a setting's line.
  void refuse(std::string_view key, std::string message) {
    job_.findings.push_back(settings_.refusal_at({key}, std::move(message)));
  }
  /// Notes that the trainer's other models and engines are left out of the memory.
  void note_other_models();

  JobFile finish() && { return std::move(job_); }

 private:
  void take_field(std::string_view field, Argument argument, bool has_defaults);

  const Trainer& trainer_;
  Arguments settings_;
  JobFile job_;
};

}  // namespace pipevet::trainers
