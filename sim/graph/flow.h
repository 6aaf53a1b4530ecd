#pragma once

#include "sim/graph/matching.h"

namespace pipevet {

/// Where the contents of a buffer come from.
struct Origin {
  enum Kind : std::uint8_t {
    absent,     ///< No buffer is named.
    unwritten,  ///< Nothing has written the buffer. It may be one of the program's inputs.
    pass,       ///< `row` is the pass.
    work,       ///< `row` is the step of a kernel or a collective.
    transfer,   ///< `row` is the transfer. Flow::delivered sees through these.
    lost,       ///< A receive that no send meets, or a ring of ranks that only pass it on.
  };

  Kind kind = absent;
  Id row = none;  ///< For `unwritten`, the buffer.
};

/// The data flow: which value each pass reads and each transfer carries, if every read follows the
/// last write issued before it. It needs no run, so it is known for a program that deadlocks too.
class Flow {
 public:
  Flow(const Program& program, const PassIndex& passes, const Matching& matching);

  /// The last writer of a pass's input on its own rank.
  Origin input(Id pass) const { return inputs_[pass]; }
  /// What a transfer carries, followed back through any ranks that passed it on.
  Origin carried(Id transfer) const { return carried_[transfer]; }
  /// What a pass really reads.
  Origin delivered(Id pass) const {
    return inputs_[pass].kind == Origin::transfer ? carried_[inputs_[pass].row] : inputs_[pass];
  }
  /// The first pass to read what a transfer brings, or `none`.
  Id reader(Id transfer) const { return readers_[transfer]; }

 private:
  void follow_ideal(const Program& program, const PassIndex& passes);
  void follow_rank(const Program& program, const Matching& matching, const Program::Rank& rank);
  void resolve_relays();

  Table<Origin> inputs_;
  Table<Origin> carried_;
  Table<Id> readers_;
  std::vector<Origin> contents_;  ///< Scratch: by buffer of one rank.
};

}  // namespace pipevet
