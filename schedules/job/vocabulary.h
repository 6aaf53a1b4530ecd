#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace pipevet {

/// The one variable of the environment that is kept among the arguments.
inline constexpr std::string_view connections_variable = "CUDA_DEVICE_MAX_CONNECTIONS";

/// What pipevet makes of one of Megatron's arguments.
enum class Role : std::uint8_t {
  // Modelled.
  toggle,
  value,
  list,
  // Not modelled.
  harmless,      ///< Changes neither time nor memory in a step.
  unknown,       ///< Such as a fork's own.
  speed,         ///< Changes time or memory somewhat.
  storage,       ///< Keeps weights, state or activations elsewhere, so that far less may be needed.
  schedule,      ///< Runs another schedule.
  architecture,  ///< Another model.
};

constexpr bool is_modelled(Role role) { return role <= Role::list; }
Role role_of(std::string_view name);

/// The modelled argument of which this name seems a slip, or nothing.
std::string_view mistyped(std::string_view name);

/// Whether an argument that is not modelled seems, by its name, to take no value.
bool seems_toggle(std::string_view name);

/// Whether an argument that is not modelled has the value at which it does nothing.
bool is_idle(std::string_view name, std::string_view value);

/// A flag that is not its argument's name with dashes.
struct Alias {
  std::string_view flag;  ///< With underscores, and without the leading dashes.
  std::string_view name;
  std::string_view value{};  ///< What the flag alone means, if it takes no value.
  bool is_only_way = false;  ///< Megatron has no flag of the name itself.
};

std::span<const Alias> aliases();

}  // namespace pipevet
