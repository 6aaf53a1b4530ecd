#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "schedules/families/request.h"
#include "schedules/layers/layer_spec.h"
#include "schedules/layers/layout.h"
#include "schedules/layers/mesh.h"

namespace pipevet {

/// One decoder layer of a model.
struct Layer {
  std::uint16_t index = 0;  ///< The layer's position in the whole model, from 0.
  LayerSpec spec{};
  bool mtp = false;  ///< It is a layer for multi-token prediction.

  bool has_experts() const { return spec.has_experts(); }
};

/// The part of a model that one pipeline stage runs.
struct Stage {
  bool embedding = false;  ///< The stage starts with the model's embedding.
  bool loss = false;       ///< The stage ends with the output layer and the loss.
  std::vector<Layer> layers{};

  /// Whether the stage looks tokens up in the embedding. An MTP layer does, in a copy of its own.
  bool looks_up() const { return embedding || (!layers.empty() && layers.back().mtp); }
};

/// What the passes of a schedule are made of, and the ranks that share each stage.
struct Model {
  std::vector<Stage> stages{};
  Mesh mesh{};
  /// Dispatch and combine go to a stream of their own. A program with an FB does this in any case.
  bool two_streams = false;
  bool delay_wgrad = false;        ///< Weight gradients are nodes of their own (delay_wgrad_compute).
  bool early_release = false;      ///< A combined step runs attention's backward early, to free its memory.
  bool sequence_parallel = false;  ///< Tensor ranks divide the tokens between a layer's matrix products.
  bool tied_embedding = false;     ///< The output layer shares the embedding's weights.
  bool distributed_optimizer = false;  ///< Gradients are reduce-scattered, and new weights gathered.
  bool per_token_loss = false;         ///< Gradients are scaled by the step's count of tokens, at its end.
  bool optimizer_step = false;         ///< The program ends with the optimizer's step.
  bool gathers_early = false;          ///< The schedule gathers the parameters itself, in the next step.
  bool gathers_layers = false;         ///< FSDP gathers each layer's weights for every pass.
  bool reduces_layers = false;         ///< FSDP reduces each layer's gradients after every backward.
};

/// The most steps that one layer takes in one pass, with every axis of the mesh and every event.
inline constexpr std::size_t most_steps_of_a_layer = 48;

/// The keys of a request that describe a model and have a command-line flag of their own.
inline constexpr auto model_flags =
    std::to_array<std::string_view>({"layers", "layout", "tp", "cp", "ep", "dp", "expand"});
/// The other keys of a request that describe a model, which any schedule takes through --set.
inline constexpr auto model_options = std::to_array<std::string_view>({
    "moe_layer_freq",
    "mtp_num_layers",
    "account_for_embedding_in_pipeline_split",
    "account_for_loss_in_pipeline_split",
    "delay_wgrad_compute",
    "ep_overlap_early_attn_memory_release",
    "sequence_parallel",
    "expert_tensor_parallel_size",
    "untie_embeddings_and_output_weights",
    "use_distributed_optimizer",
    "calculate_per_token_loss",
    "optimizer_step",
});

/// Whether the request gives layers, or a mesh axis beside the pipeline.
bool has_model(const Request& request);
/// Whether the request gives expert parallelism, or says which layers have experts.
bool has_experts(const Request& request);
/// How many layers the embedding and the loss count as when layers are split.
Id extra_slots(const Request& request);

/// Why the request's model does not fit a pipeline of this size. Throws InvalidInput for one that is
/// malformed.
std::vector<Refusal> model_refusals(const Request& request, Id ranks, Id stages);

/// The stages that a layout describes. `specs` has an entry for each decoder layer, and `mtp` is for the
/// rest.
std::vector<Stage> stages_in(const Layout& layout, const std::vector<LayerSpec>& specs, LayerSpec mtp);

/// The model that a request describes, which must have no model_refusals. `tied` says whether the embedding
/// is tied where the request leaves that open.
Model model_of(const Request& request, Id stages, bool tied);

}  // namespace pipevet
