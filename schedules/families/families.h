#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "schedules/families/idle_options.h"
#include "schedules/families/request.h"
#include "schedules/ir/order.h"
#include "schedules/ir/period.h"

namespace pipevet {

/// A built-in schedule. It gives either a whole program, or an order that a lowering completes.
struct Family {
  std::string_view name;     ///< The value of `--schedule` that chooses it.
  std::string_view summary;  ///< What it is, in one line for the list of schedules.
  /// Declares its phases. Null if it has no steady state, as when all forwards come before all backwards.
  std::optional<Period> (*period)(const Request&) = nullptr;
  std::string_view limits{};                    ///< The conditions that its sizes must meet, in words.
  Id chunks = 0;                                ///< The only `vp` that it takes, or 0 if it takes any.
  std::span<const std::string_view> options{};  ///< The `--set` options that it takes.
  /// Lists why the framework would refuse a request. Null if it refuses none.
  std::vector<Refusal> (*refusals)(const Request&) = nullptr;
  /// Builds the whole program. Null for a family that has `order`.
  Program (*program)(const Request&) = nullptr;
  /// Builds the order of passes. Null for a family that has `program`.
  Order (*order)(const Request&) = nullptr;
  /// Finds those of `options` that change nothing in a request. `ideal` says that only the passes are kept.
  void (*find_idle_options)(bool ideal, IdleOptions&) = nullptr;

  /// The conditions in `limits`, after the one on `vp` if there is one.
  std::string all_limits() const;
  /// Whether this family ties the input and output embeddings by default.
  bool ties_embedding() const { return is_megatrons(); }
  bool is_megatrons() const;
};

std::span<const Family> all_families();
std::vector<std::string> schedule_names();
/// The `--set` options that apply to a schedule from a file.
std::span<const std::string_view> file_options();
/// The family with this name. Throws InvalidInput if there is none.
const Family& family_named(std::string_view name);

}  // namespace pipevet
