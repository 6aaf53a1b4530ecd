#pragma once

#include <nlohmann/json.hpp>

#include "tests/support.h"
#include "traces/hangs/explain.h"

namespace pipevet::test {

/// Writes one rank's dump as ProcessGroupNCCL's flight recorder does.
class Recorder {
 public:
  struct Op {
    bool is_send;
    Id peer;
    std::int64_t size = 8;
  };

  /// Each group has its index as its name, and "g0", "g1" and so on as its description.
  Recorder(Id rank, std::vector<std::vector<Id>> groups) : rank_(rank), groups_(std::move(groups)) {}

  void collective(Id group, const std::string& name, const std::string& state, std::int64_t size = 8,
                  const std::string& dtype = "Float");
  void p2p(Id group, const std::vector<Op>& ops, bool batched, const std::string& state);

  /// The dump of a ring with room for that many entries.
  nlohmann::json dump(std::size_t ring = 2000, bool only_active = false) const;

 private:
  struct Counters {
    std::int64_t collectives = 0;
    std::int64_t p2p = 0;
    std::int64_t enqueued = -1;
    std::int64_t completed = -1;
  };

  nlohmann::json& add(Id group, const std::string& name, const std::string& state);
  void enqueue(Id group, std::int64_t number, const std::string& state);

  Id rank_;
  std::vector<std::vector<Id>> groups_;
  std::map<Id, Counters> counters_;
  std::vector<nlohmann::json> entries_;
};

/// Writes the dumps of ranks from a short notation. Each string is a rank, with `;` between its launches:
///   all_reduce 1       a collective on group 1; a size may follow
///   send 0 2, recv 0 2 a batch on group 0 with rank 2; one message without a comma is no batch
/// A launch that starts with `?` is pending, and one that starts with `!` has started.
std::vector<nlohmann::json> dumps_of(const std::vector<std::vector<Id>>& groups,
                                     const std::vector<std::string>& ranks);

/// A value as protocol 2 pickles it.
std::string pickled(const nlohmann::json& value);

/// Reads the files of ranks 0, 1 and so on. A rank with the text "-" has none.
hangs::Observation observed(const std::vector<std::string>& files);
/// Explains dumps, as pickles. A rank whose dump is null has none.
hangs::Explanation explained(const std::vector<nlohmann::json>& dumps);

/// Every finding's rule, message, details and hint.
std::string told(const hangs::Explanation& explanation);

}  // namespace pipevet::test
