#pragma once

#include <functional>

#include "schedules/layers/groups.h"
#include "schedules/layers/model.h"
#include "schedules/layers/rewriter.h"

namespace pipevet {

/// Writes a pass, or two overlapped ones, as layer nodes in the order of Megatron's schedule plan.
class NodeWriter {
 public:
  /// Writes the steps of one hook on a stream.
  using RunHook = std::function<void(Hook, Id stream)>;

  /// If `comm_stream` is `none`, everything runs on the pass's own stream and needs no events.
  NodeWriter(const Program& program, const Model& model, const Groups& groups, Rewriter& out, Id comm_stream)
      : program_(program), model_(model), groups_(groups), out_(out), comm_stream_(comm_stream) {}

  /// Writes the passes of a step of the old program. `run_hook` is empty if the step has no hooks.
  void write(Id step, const RunHook& run_hook);

  /// The stream on which the latest forward hands over its result.
  Id result_stream() const { return result_stream_; }
  /// The buffer that the last layer node of the latest backward writes.
  Id last_gradient() const { return last_gradient_; }

 private:
  using Kind = LayerNode::Kind;

  /// One pass of the step that is being written. Its layer nodes form a chain, by an event and by the buffer
  /// that each leaves for the next.
  struct Side {
    Id pass = none;  ///< The pass, as a row of the old program's `passes`.
    Op direction = Op::F;
    const Stage& stage;
    Id value = none;  ///< The buffer that the pass's latest layer node wrote, and that its next reads.
    Id event = none;  ///< The step that recorded the pass's latest event.
    Kind last = Kind::other;            ///< For a forward, the kind of the layer node that makes its result.
    const Layer* last_layer = nullptr;  ///< The layer that `last` is in, or null if it is in none.
  };

  std::optional<Side> side(Id pass) const;
  /// Writes a W pass: the weight gradients of the stage, from its last layer to its first.
  void write_weights(Side& side);
  /// Writes the layers of a forward and a backward side by side. Either may be null.
  void write_layers(Side* forward, Side* backward);
  /// Writes layer `ahead` of the forward beside layer `behind` of the backward. Either layer may be null.
  void write_pair(Side* forward, const Layer* ahead, Side* backward, const Layer* behind);
  /// Writes the layer node at the stage's input: the embedding, or else an `entry`.
  void write_entry(Side& side);
  /// Writes the pass's own step, which hands over its result.
  void hand_over(const Side& side);

  /// Writes one layer node of a pass, with the events that order it.
  void node(Side& side, Kind kind, const Layer* layer = nullptr);
  /// Writes the kernel for one layer node's weight gradients, which reads the buffer `gradient`.
  void weights(const Side& side, Kind kind, const Layer* layer, Id gradient);
  /// Writes a layer node's kernel, and the tensor- and context-parallel collectives around it.
  void compute(Side& side, const LayerNode& node);
  /// Writes the collectives of a dispatch or a combine.
  void exchange(Side& side, const LayerNode& node);
  void collective(Side& side, LayerNode node, Kind axis, Id comm, CollectiveKind kind);
  /// Writes FSDP's gather of a unit's weights, or its reduction of the unit's gradients.
  void exchange_shards(LayerNode node, CollectiveKind kind);
  void record(Side& side, Id stream);
  void wait(const Side& side, Id stream);
  /// Whether the pass is a B whose weight gradients run as layer nodes of their own.
  bool delays(const Side& side) const { return model_.delay_wgrad && side.direction == Op::B; }

  const Program& program_;
  const Model& model_;
  Groups groups_;
  Rewriter& out_;
  Id comm_stream_;
  Id step_ = none;  ///< The step of the old program that is being written.
  Id stream_ = 0;   ///< The stream of `step_`, on which compute runs.
  Id result_stream_ = 0;
  Id last_gradient_ = none;
};

}  // namespace pipevet
