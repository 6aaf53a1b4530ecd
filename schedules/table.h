#pragma once

#include <cstdint>
#include <limits>
#include <ranges>
#include <vector>

namespace pipevet {

/// A row of a table, a rank, a stage or a microbatch.
using Id = std::uint32_t;
inline constexpr Id none = std::numeric_limits<Id>::max();

/// A flat array whose length grows with the program.
template <class T>
using Table = std::vector<T>;

/// The number of rows, which is also the id of the next. The limits keep it within 32 bits.
template <class Rows>
Id count(const Rows& rows) {
  return static_cast<Id>(rows.size());
}

/// The ids from `first` up to, and not including, `last`.
using Ids = std::ranges::iota_view<Id, Id>;
inline Ids ids(Id first, Id last) { return Ids(first, last); }
inline Ids ids(Id last) { return ids(0, last); }

}  // namespace pipevet
