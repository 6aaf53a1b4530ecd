#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

/// What pipevet knows of each of Megatron's arguments. The rows are in arguments.txt.
namespace pipevet::megatron {

/// The one environment variable that is kept among a job's arguments.
inline constexpr std::string_view connections_variable = "CUDA_DEVICE_MAX_CONNECTIONS";

/// What follows a flag on the command line.
enum class Takes : std::uint8_t { nothing, value, list };

/// What pipevet does with an argument that a job sets.
enum class Treatment : std::uint8_t {
  modelled,      ///< The adapter reads it into the Job.
  own,           ///< The same, for an argument that only pipevet has. Other trainers' settings become these.
  foreign,       ///< Only a trainer that is not built on Megatron-Core reads it.
  harmless,      ///< It changes neither the time nor the memory of a training step, and is passed over.
  detail,        ///< It only tunes a feature that another argument turns on, and is passed over.
  time,          ///< It may change time or memory somewhat, and is listed as not modelled.
  memory,        ///< It is listed, and may save so much memory that running out of it is undecided.
  schedule,      ///< It makes Megatron run another schedule, so the verdict is undecided.
  elsewhere,     ///< It makes Megatron take settings from another file, so the verdict is undecided.
  architecture,  ///< It asks for a kind of model that pipevet cannot price, so its price is undecided.
  removed,       ///< Megatron parses it only to refuse it.
};

/// A flag that is not its argument's name with dashes.
struct FlagAlias {
  std::string_view flag;   ///< With its dashes, as in `--disable-bias-linear`.
  std::string_view value;  ///< The value that the flag sets by itself; empty if it takes one.
};

/// One row of the table.
struct KnownArgument {
  std::string_view name;  ///< As Megatron's log prints it.
  Treatment treatment = Treatment::harmless;
  Takes takes = Takes::value;
  std::string_view
      default_value{};  ///< Empty for false, 0, None or an empty list, and where it is not needed.
  std::vector<FlagAlias> aliases{};

  /// Whether Megatron itself has this argument.
  bool is_megatrons() const { return treatment != Treatment::own && treatment != Treatment::foreign; }
  /// Whether a job is the same with any value of this argument.
  bool is_passed_over() const { return treatment == Treatment::harmless || treatment == Treatment::detail; }
  /// Whether this value, written as in Argument::value, is Megatron's default.
  bool is_default(std::string_view value) const;
};

/// The row of the argument with this name, or null for one that Megatron does not have.
const KnownArgument* known_argument(std::string_view name);

/// Whether the argument with this name is known to change nothing in a job.
bool is_passed_over(std::string_view name);

/// What one flag of a command line sets.
struct FlagMeaning {
  std::string name;                      ///< The argument's name.
  const KnownArgument* known = nullptr;  ///< The argument's row, or null.
  std::string_view value{};              ///< The value that the flag sets by itself; empty if it takes one.
};

/// Looks up a flag such as `--no-rope-fusion` or `--num_layers`. `--no-NAME` turns any switch off.
FlagMeaning meaning_of(std::string_view flag);

/// The flag that gives an argument a value or turns it on: `--fp8-format` for `fp8`.
std::string flag_of(std::string_view name);
/// The flag that turns a switch off: `--disable-bias-linear` for `add_bias_linear`.
std::string negative_flag_of(std::string_view name);

/// The modelled argument that an unknown name is probably a misspelling of. Empty for any known name.
std::string_view intended_name(std::string_view name);

}  // namespace pipevet::megatron
