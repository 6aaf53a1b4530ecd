#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "schedules/base/finding.h"
#include "schedules/base/releases.h"
#include "schedules/job/megatron/argument_table.h"
#include "schedules/job/megatron/trainer.h"
#include "schedules/job/shape.h"

namespace pipevet::megatron {

/// The value that a job gives to one of Megatron's arguments, and where it does so.
struct Argument {
  std::string value{};  ///< `true` or `false` for a switch. The items of a list have spaces between them.
  std::string file{};   ///< The file that sets the argument; empty for the command line.
  Id line = 0;          ///< The line in `file`, from 1; 0 if it is not known.
  std::string doubt{};  ///< Why the value is not known; empty if it is.
  std::vector<std::string> words{};  ///< The flag and its values as they were written, if a flag set it.
  std::string flag{};      ///< The flag that set it, even where that is a switch. Empty for a line of a log.
  std::string key{};       ///< The setting of another trainer that it comes from, as that is written.
  std::string variable{};  ///< The variable that would settle the doubt, if there is one.
};

/// Megatron's arguments, under the names that its log gives them. Every job's file becomes these.
/// The typed accessors throw InvalidInput, at the argument's line, for a value in doubt or of another type.
class Arguments {
 public:
  /// The release whose defaults and refusals apply to the arguments.
  const MegatronRelease* release = &default_megatron_release();
  const Trainer* trainer = &megatron_lm;  ///< The trainer whose settings these were.
  ModelExtras extras{};                   ///< What the model's config says beyond any argument.
  bool has_config = false;                ///< The model's arguments come from its config.

  void set(std::string_view name, Argument argument) { all_[std::string(name)] = std::move(argument); }
  void erase(std::string_view name) { all_.erase(std::string(name)); }
  /// Takes the other's arguments, and drops its own that Megatron would refuse beside them.
  void override_with(const Arguments& other);

  const std::map<std::string, Argument, std::less<>>& all() const { return all_; }
  /// Whether the argument is set at all, if only to `None`.
  bool names(std::string_view name) const { return all_.contains(name); }
  /// An argument's name in a message: the setting that gave it, or else its flag.
  std::string label(std::string_view name) const;
  /// The value that a flag surely gives the argument. A log also prints values that Megatron has derived.
  std::optional<std::string> flagged(std::string_view name) const;
  /// Whether an argument that is not modelled is, or may be, set to anything but Megatron's default.
  bool uses(std::string_view name) const;

  /// The argument's value; nothing if it is absent or `None`.
  std::optional<std::string> text(std::string_view name) const;
  /// The argument's value as a whole number from `least` up.
  std::optional<Id> number(std::string_view name, Id least = 1) const;
  /// The argument's value as a number of at most a million.
  std::optional<double> real(std::string_view name) const;
  /// Whether a switch is on; `otherwise` if it is absent.
  bool is_on(std::string_view name, bool otherwise = false) const;
  /// The argument's value, which must be one of `words`. The first of them is the default.
  std::string choice(std::string_view name, const std::vector<std::string>& words) const;

  /// Throws InvalidInput at the line of an argument that is set.
  [[noreturn]] void refuse(std::string_view name, const std::string& cause) const;
  /// A `config` error at the line of the first of these arguments that has one.
  Finding refusal_at(std::initializer_list<std::string_view> names, std::string message,
                     std::string hint = {}) const;

 private:
  std::map<std::string, Argument, std::less<>> all_;
};

/// A size that a job must have. If it lacks it, throws InvalidInput that says how to give it: by Megatron's
/// flag, or as `remedy` puts it ("global batch; give --global-batch N").
Id required(const Arguments& arguments, std::string_view name, std::string_view remedy = {});

/// Whether the arguments ask for FSDP of any kind.
bool uses_fsdp(const Arguments& arguments);

/// One word of a command line, and where a script produces it.
struct Token {
  std::string text;
  std::string doubt{};  ///< Why the word may be another one, or none; empty if it is certain.
  std::string file{};
  Id line = 0;
  std::string variable{};  ///< The variable that would settle the doubt, if there is one.
};

/// Reads Megatron's command line. `--no-NAME` turns any switch off, and the value `None` unsets.
Arguments parse_flags(std::span<const Token> tokens);
Arguments parse_flags(const std::vector<std::string>& words);
/// The arguments that some flags set, as values that no user has written. Spaces part the flags' words.
Arguments defaults_of(std::string_view flags);

/// Whether a word of a command line is a flag that pipevet models.
bool is_modelled_flag(std::string_view word);

/// The flag and values that give an argument this value, each word quoted for a shell.
std::string spelled(std::string_view name, const Argument& argument);

}  // namespace pipevet::megatron
