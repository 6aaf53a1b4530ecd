#pragma once

#include <optional>
#include <set>

#include "schedules/formats/source.h"
#include "traces/hangs/observation.h"

namespace pipevet::hangs {

/// What the watchdogs of ProcessGroupNCCL say in the logs of one job.
class WatchdogLog {
 public:
  /// Reads one more log, and returns whether it has a line of a watchdog. Throws InvalidInput.
  bool read(const Source& source);

  bool empty() const { return messages_ == 0; }
  /// What the logs tell alone: the calls that timed out.
  Observation observation() const;
  /// Adds to what dumps tell: that a watchdog gave up, and the state of each process.
  void add_to(Observation& observation) const;

 private:
  struct Timeout {
    std::string operation{};
    std::string group{};  ///< The group's name, or empty until a later line gives it.
    std::string description{};
    Id index = 0;  ///< The rank's index in the group.
    Id sequence = 0;
    std::int64_t in = unknown_size;
    std::int64_t out = unknown_size;

    Kind kind() const;
  };
  struct Rank {
    std::vector<Timeout> timeouts;
    std::set<std::string_view> symptoms;
    std::string site;  ///< Where a call that timed out was made.
  };

  /// Reads the text of one rank, from its `[rankN]` to the end of the line or to the next rank's.
  void read_message(std::optional<Id> rank, std::string_view text, const std::string& file);
  static void read_timeout(Rank& rank, Id index, std::string_view work);
  static void name_group(Rank& rank, std::string_view text);

  std::map<Id, Rank> ranks_;
  Id traced_rank_ = none;  ///< The rank whose stack trace is being read.
  bool folds_lines_ = false;
  std::size_t messages_ = 0;
};

}  // namespace pipevet::hangs
