#pragma once

#include "traces/measured/recording.h"

namespace pipevet::measured {

/// A complete event of the trace event format.
struct Event {
  std::string name{};
  std::string category{};
  Span span{};
  std::int64_t process = 0;
  std::int64_t correlation = -1;  ///< Joins a kernel to the call that launched it.
  bool is_pass = false;           ///< It has pipevet's `stage`.
  std::string half_of{};
};

struct Events {
  std::string file;
  std::vector<Event> all{};  ///< By start. PyTorch's operators are left out.
  Id rank = none;            ///< If a profile says so.
};

Events read_events(const Source& source);

/// Each returns nothing for a trace that is not of its kind.
std::vector<RankRecording> ranks_of_run(const Events& events);
std::optional<RankRecording> rank_of_profile(const Events& events);

/// Whether a cell's name is that of a send or a receive.
bool is_message(std::string_view cell);

}  // namespace pipevet::measured
