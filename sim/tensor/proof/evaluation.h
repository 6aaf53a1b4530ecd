#pragma once

#include <memory>

#include "sim/tensor/proof/kernels.h"
#include "sim/tensor/proof/meetings.h"
#include "sim/tensor/proof/miniature.h"

namespace pipevet::tensor {

/// A block on its mesh and on one device, ready to be evaluated.
struct Experiment {
  const Traces& mesh;
  const Meetings& meetings;
  const Trace& reference;
  const Miniature& miniature;

  /// About how many products it takes, and how many elements it holds.
  struct Cost {
    double work = 0;
    double cells = 0;
  };
  Cost cost() const;
};

/// Picks the point at which fingerprints are taken, and the roots that send gradients back.
struct Probe {
  std::uint64_t point = 0;
  Id only_root = none;
  /// Makes it a test, not a proof: integer inputs get values, and the miniature's positions stand for all.
  bool concrete = false;
};

/// The fingerprint of every element of every tensor.
class Evaluation {
 public:
  /// Stands for the one device where a rank is asked for.
  static constexpr Id one_device = none;

  explicit Evaluation(const Experiment& experiment, Probe probe = {});

  const Cells& at(Id rank, Id node) const {
    return *(rank == one_device ? reference_ : ranks_[rank])[node].cells;
  }
  /// The sum over a rank's group of one node on each, but for any that is `none` or of another size.
  Cells summed(const std::vector<Id>& nodes, Id rank, const Axes& axes) const;
  /// The first operation that is not finite, such as a division by zero.
  const std::optional<Member>& singularity() const { return singularity_; }

 private:
  struct Tensor {
    std::shared_ptr<const Cells> cells;
    bool known = false;  ///< It is plain numbers, with no symbol in it and nothing left out.
  };
  class Rank;

  bool is_known(const Size& size) const {
    return probe_.concrete || experiment_.miniature.sizes().resolve(size).is_constant();
  }
  void advance(Id rank, Id end);
  void exchange(const std::vector<Member>& members);

  const Experiment& experiment_;
  Probe probe_;
  std::vector<Tensor> reference_;
  std::vector<std::vector<Tensor>> ranks_;
  std::map<std::pair<std::string, std::size_t>, std::shared_ptr<const Cells>> symbols_;
  std::map<Field, Field> radicands_;  ///< By square root.
  std::optional<Member> singularity_;
};

}  // namespace pipevet::tensor
