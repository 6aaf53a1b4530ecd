#pragma once

#include <span>
#include <tuple>

#include "schedules/layers/model.h"
#include "sim/cost/layer_pricer.h"

namespace pipevet {

/// Bytes in a GiB.
inline constexpr double gib = 1U << 30U;

/// What a GPU holds, in bytes.
struct Memory {
  double weights = 0;
  double gradients = 0;
  double optimizer = 0;
  double activations = 0;
  double workspace = 0;  ///< Messages, cached buffers, and what the running kernel needs for a moment.

  double total() const { return weights + gradients + optimizer + activations + workspace; }
  std::array<std::pair<std::string_view, double>, 5> by_kind() const {
    return {{{"weights", weights},
             {"gradients", gradients},
             {"optimizer", optimizer},
             {"activations", activations},
             {"workspace", workspace}}};
  }
};

/// The time and memory of a job's model on a GPU, for any split of its layers into stages. `stages` always
/// means all of the job's stages, and `rank` a pipeline rank. The job and the GPU must outlive this.
class ModelCost {
 public:
  /// Throws InvalidInput if the job lacks its vocabulary, or needs what the GPU lacks.
  ModelCost(const Job& job, const Gpu& gpu);
  ~ModelCost() = default;
  ModelCost(const ModelCost&) = delete;
  ModelCost& operator=(const ModelCost&) = delete;
  ModelCost(ModelCost&&) = delete;
  ModelCost& operator=(ModelCost&&) = delete;

  const Job& job() const { return job_; }
  const Links& links() const { return links_; }
  const LayerCost& embedding() const { return embedding_; }
  const LayerCost& loss() const { return loss_; }
  /// The cost of the layer at this index in its stage.
  const LayerCost& layer(const Stage& stage, std::size_t place) const;
  /// Whether two stages have the same ends, and layers of the same costs in the same order.
  bool cost_the_same(const Stage& a, const Stage& b) const;
  /// Milliseconds that a pass takes beside its layers.
  double pass_ms() const { return pass_ms_; }
  /// Milliseconds to send one activation or gradient between two pipeline ranks.
  double message_ms(Id from, Id to) const;

  /// The weights of the embedding alone on one GPU, without any vision tower.
  const Weights& table() const { return table_; }
  /// The weights of one stage on one GPU, with any copy of the embedding that the stage needs.
  Weights weights_of(std::span<const Stage> stages, Id stage) const;
  /// The weights of all of a rank's stages on one GPU.
  Weights weights_of_rank(std::span<const Stage> stages, Id rank) const;
  /// The memory that each GPU of a rank holds throughout a step.
  Memory resident(std::span<const Stage> stages, Id rank) const;
  /// What FSDP holds of a stage between its `unshard` and its `reshard`, and until its `reduce_grad`. It is
  /// nothing unless the job keeps whole stages.
  Memory unsharded(std::span<const Stage> stages, Id stage) const;
  /// Milliseconds of the optimizer's step on a GPU that has these weights.
  double optimizer_ms(const Weights& weights) const;
  /// Bytes that the optimizer's step needs while it runs, on a GPU that has these weights.
  double optimizer_scratch(const Weights& weights) const {
    return optimized(weights) * (1 - job_.offload.optimizer) * job_.precision.gradient_copy;
  }

  /// The times of a stage's exchange among the data-parallel replicas.
  struct Sync {
    double dense = 0;  ///< Milliseconds until the exchange of the dense weights ends.
    double all = 0;    ///< Milliseconds until the experts' exchange, which shares the links, ends too.
    double taken = 0;  ///< Milliseconds that the exchange takes from the compute that it runs beside.
  };
  /// The reduction of a stage's gradients, or else the gather of its new weights.
  Sync sync(std::span<const Stage> stages, Id stage, bool of_gradients) const;

 private:
  /// What tells layers of different cost apart.
  using LayerKey = std::tuple<LayerSpec, bool, Saving>;
  struct PricedLayer {
    LayerKey key;
    LayerCost cost;
    std::uint64_t shapes = 0;  ///< A bit for each row of `shapes_` that the layer has a trained weight of.
  };

  void price_layer(const LayerPricer& pricer, LayerSpec spec, bool mtp);
  LayerKey key_of(const Stage& stage, std::size_t place) const;
  const PricedLayer& priced(const Stage& stage, std::size_t place) const;
  double optimized(const Weights& weights) const;
  double weight_bytes(const Weights& weights) const;
  double deferred_bytes() const;
  double cached_gradients(std::span<const Stage> stages, Id rank) const;
  void add_fsdp_buffers(std::span<const Stage> stages, Id rank, Memory& memory) const;

  const Job& job_;
  const Gpu& gpu_;
  Links links_;
  Replicas replicas_;
  KernelTimes kernels_;
  double pass_ms_ = 0;
  LayerCost embedding_;
  LayerCost loss_;
  Weights table_;
  std::vector<PricedLayer> layers_;
  std::vector<std::pair<double, double>>
      shapes_;  ///< The widths in and out of the layers' weights, each once.
};

}  // namespace pipevet
