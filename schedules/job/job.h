#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "schedules/base/finding.h"
#include "schedules/base/releases.h"
#include "schedules/ir/placement.h"
#include "schedules/job/lengths.h"
#include "schedules/job/shape.h"
#include "schedules/layers/layout.h"
#include "schedules/layers/mesh.h"

namespace pipevet {

struct Edit;
struct Job;

/// The training framework whose settings a job was read from.
struct Framework {
  std::string_view name{};  ///< As a report writes it.
  /// The framework's flags that make a remedy of the schedule's refusals. If empty, refusals have no hints.
  std::function<std::string(const Job& job, const Edit& remedy)> remedy_flags{};
  bool uses_megatrons_parser = false;  ///< Megatron-LM's command line refuses what Megatron-Core would run.
};

/// The data of one training step.
struct Batch {
  Id seq = 1;                     ///< Tokens in a sequence.
  Id micro = 1;                   ///< Sequences in a microbatch.
  Id global = 1;                  ///< Sequences in a step, over all data-parallel replicas.
  bool variable_lengths = false;  ///< Microbatches may differ in length, so each message announces its shape.
  bool per_token_loss = false;    ///< Gradients are scaled by the step's count of tokens, at its end.
  /// If above 0, a microbatch is as many sequences as fit in this many tokens, and `micro` has no effect.
  double token_budget = 0;
  Id unit = 1;            ///< Sequences that each unit of the framework's own global batch stands for.
  Id rounds = 1;          ///< Times that the whole schedule runs before the optimizer's step.
  Id image_tokens = 256;  ///< Tokens of each sequence that a vision tower makes.
  /// The real lengths of the step's sequences, in the order in which they are read. If it is empty, each
  /// has `seq` tokens.
  std::vector<Tokens> lengths{};
};

/// What the data-parallel replicas divide among themselves, in place of each holding all of it.
enum class Sharding : std::uint8_t {
  nothing,
  optimizer,  ///< The optimizer's state.
  gradients,  ///< The gradients too.
  weights,    ///< The weights too, as is usual in FSDP.
};

/// How FSDP gathers and reduces what it shards. By default it does so for each layer in each pass.
struct Fsdp {
  Id replicas = 1;               ///< Groups of GPUs that each shard a whole copy (hybrid sharding).
  bool keeps_weights = false;    ///< A stage's weights stay gathered from its `unshard` to its `reshard`.
  bool keeps_gradients = false;  ///< A stage's gradients stay whole until its `reduce_grad`.
};

/// What a job keeps in the host's memory, and not in the GPU's.
struct Offload {
  /// A part of a layer whose saved input can be offloaded by itself.
  enum Module : std::uint8_t { attn_norm, qkv_linear, core_attn, attn_proj, mlp_norm, expert_fc1, moe_act };
  static constexpr auto module_names = std::to_array<std::string_view>(
      {"attn_norm", "qkv_linear", "core_attn", "attn_proj", "mlp_norm", "expert_fc1", "moe_act"});

  double optimizer = 0;  ///< The fraction of the optimizer's state that the host holds and updates.
  bool shards = false;   ///< FSDP's shards of the weights and gradients are on the host too.
  Id layers = 0;         ///< All that the first so many layers save.
  std::set<Module> modules{};
  double fraction = 1;  ///< The fraction of the modules' saved bytes that is offloaded.
};

/// Which weights a job trains.
struct Tuning {
  Id lora_rank = 0;          ///< If above 0, the language model is frozen, and adapters of this rank train.
  bool adapts_mixer = true;  ///< The linear layers of attention, or of what replaces it, have adapters.
  bool adapts_mlp = true;    ///< The linear layers of MLPs and experts have adapters.
  bool frozen_language = false;
  bool frozen_vision = false;
};

/// Which schedule a job runs, and its options.
struct ScheduleChoice {
  /// A built-in schedule of another framework than Megatron, to which the options below mean nothing. If it
  /// is empty, the schedule is Megatron's 1F1B, which the job's layout may make interleaved.
  std::string_view family{};
  Placement placement = Placement::looped;
  bool combined = false;       ///< A forward runs beside a backward, which hides the experts' traffic.
  bool delay_wgrad = false;    ///< A combined step computes weight gradients apart from input gradients.
  bool early_release = false;  ///< A combined step runs attention's backward early, to free its memory.
  /// Microbatches that an interleaved rank runs on a chunk before it turns to the next; pp by default.
  std::optional<Id> microbatch_group{};
  bool overlap_p2p = true;            ///< An interleaved rank computes while its messages travel.
  bool batch_p2p = true;              ///< Messages that do not overlap compute are launched in batches.
  bool overlap_warmup_flush = false;  ///< Messages overlap compute in the warm-up and the cool-down too.
  bool align_grad_reduce = true;      ///< All pipeline ranks start an overlapped reduction together.
  bool align_param_gather = true;     ///< All pipeline ranks start an overlapped gather together.
  bool announce_shapes = false;       ///< Messages announce their shapes even where nothing calls for it.
  bool ucc = false;                   ///< Pipeline messages go through UCC, not NCCL.
  const MegatronRelease* release = &default_megatron_release();  ///< The release whose 1F1B this is.
};

/// The collectives that run beside compute.
struct Overlap {
  bool tp = false;              ///< Tensor parallelism's, beside the matrix products.
  bool grad_reduce = false;     ///< The reduction of gradients, beside the backward.
  bool param_gather = false;    ///< The gather of new weights, beside the next step's forward.
  bool shared_experts = false;  ///< Dispatch and combine, beside the shared experts.
};

/// The activations that a backward computes again, so that the forward need not keep them.
struct Recompute {
  /// A part of a layer that can be recomputed by itself.
  enum Module : std::uint8_t { core_attn, layernorm, moe_act, mla_up_proj, mlp, moe, shared_experts };
  static constexpr auto module_names = std::to_array<std::string_view>(
      {"core_attn", "layernorm", "moe_act", "mla_up_proj", "mlp", "moe", "shared_experts"});

  enum Method : std::uint8_t {
    selective,  ///< Only `modules` are recomputed, which may be none.
    uniform,    ///< All layers are recomputed, from a checkpoint before every `layers` of them.
    block,      ///< The first `layers` layers of each stage are recomputed.
    periodic,   ///< One layer in every `layers` is recomputed.
    products,   ///< All layers are recomputed, but for attention and every other matrix product.
  };

  Method method = selective;
  Id layers = 0;
  std::set<Module> modules{};

  bool has(Module module) const { return modules.contains(module); }
  /// The names of `modules`, with spaces between them.
  std::string names() const;
  bool operator==(const Recompute&) const = default;
};

/// The parts of a step whose launches are recorded once and then replayed, which spares the host.
struct CudaGraphs {
  /// A part of a layer that can be a graph by itself.
  enum Module : std::uint8_t { attn, mlp, moe, moe_router, moe_preprocess, mamba };
  static constexpr auto module_names =
      std::to_array<std::string_view>({"attn", "mlp", "moe", "moe_router", "moe_preprocess", "mamba"});

  std::set<Module> modules{};
  bool whole_step = false;  ///< All forwards and backwards of a step are one graph.

  bool has(Module module) const { return modules.contains(module); }
};

/// How fp8 values get their scales.
enum class Fp8Recipe : std::uint8_t {
  delayed,     ///< One for each tensor, from the steps before.
  tensorwise,  ///< One for each tensor, from a pass over that tensor.
  blockwise,   ///< One for each block of 128 values.
  mxfp8,       ///< One for each block of 32 values, which needs Blackwell.
};

/// The number formats that a job trains in.
struct Precision {
  double value = 2;          ///< Bytes of a weight or an activation.
  double gradient = 4;       ///< Bytes of a weight's gradient, in the buffer where it is summed.
  double optimizer = 12;     ///< Bytes of the optimizer's state for one weight.
  double gradient_copy = 0;  ///< Bytes of the fp32 copy of a gradient that exists while the optimizer runs.
  bool fp8 = false;          ///< The layers' matrix products run in fp8.
  bool fp8_weights = false;  ///< The layers' weights are kept in fp8 alone, with no wider copy.
  Fp8Recipe recipe = Fp8Recipe::delayed;
  bool fp16 = false;         ///< Values of two bytes are fp16, and not bf16.
  bool fp32_shards = false;  ///< FSDP keeps its shard of a weight in fp32, and casts it as it gathers.

  bool is_mxfp8() const { return fp8 && recipe == Fp8Recipe::mxfp8; }
  /// Bytes of an input value as a linear layer saves it.
  double operand() const { return fp8 ? 1 : value; }
  /// The format of the layers' matrix products, such as `bf16` or `fp8`.
  std::string_view name() const;
};

/// How tokens travel to their experts.
enum class Dispatcher : std::uint8_t { allgather, alltoall, deepep, hybridep };

/// How evenly the router spreads tokens over the expert-parallel ranks.
struct Routing {
  /// The tokens of the fullest rank as a multiple of the mean, if the job fixes that or its user knows it.
  std::optional<double> load{};
  /// If above 0, each rank's buffer has a fixed size of this multiple of the mean, so that the host need not
  /// read the counts of tokens.
  double rank_capacity = 0;
  bool stashes = false;  ///< Only the used part of such a buffer is kept for the backward.
};

/// How context-parallel ranks share keys and values.
enum class ContextExchange : std::uint8_t { ring, all_gather, all_to_all };
/// The loss's kernel: `plain` and `fused` keep the logits in fp32, and `in_place` overwrites them.
enum class CrossEntropy : std::uint8_t { plain, fused, in_place };

/// A training job, as far as it is modelled: a model, a mesh, a batch and a choice of schedule.
/// It belongs to no framework. An adapter, such as megatron::job_of, fills it.
struct Job {
  Framework framework{};
  Shape shape{};

  Id gpus = 1;
  Id node_gpus = 0;                ///< GPUs that the job has on each node; 0 if it does not say.
  Id pp = 1;                       ///< Pipeline ranks.
  Mesh mesh{};                     ///< The GPUs of one pipeline rank.
  Layout layout{};                 ///< The layers of each stage; empty if the framework refuses the split.
  bool sequence_parallel = false;  ///< Tensor ranks divide the tokens between a layer's matrix products.
  Sharding sharding = Sharding::nothing;
  Fsdp fsdp{};
  Offload offload{};
  Tuning tuning{};

  Batch batch{};
  ScheduleChoice schedule{};
  Overlap overlap{};
  Recompute recompute{};
  Precision precision{};
  CudaGraphs graphs{};

  Dispatcher dispatcher = Dispatcher::allgather;
  Id dispatcher_sms = 0;  ///< The multiprocessors that DeepEP or HybridEP may use.
  Routing routing{};
  ContextExchange context = ContextExchange::ring;
  CrossEntropy cross_entropy = CrossEntropy::plain;
  double capacity = 0;  ///< If above 0, each expert's input is padded to this multiple of its fair share.
  bool fused_attention = true;  ///< Attention never writes its scores out, as in FlashAttention.
  bool fused_permute = false;   ///< One kernel sorts the tokens by expert.
  bool fused_router = false;    ///< The router's small kernels are fused.
  bool grouped_gemm = false;    ///< One launch multiplies for all the experts of a GPU.
  bool fused_experts = false;   ///< The experts' activation and casts are part of their products' kernels.
  bool fused_rope = true;       ///< One kernel applies the rotary positions.
  bool fused_swiglu = true;     ///< One kernel is the whole of a gated activation.
  bool fused_wgrad = true;      ///< A product adds its weight's gradient straight to the sum.
  /// The output layer's weight gradients of so many microbatches wait for the end of the step.
  Id deferred_wgrads = 0;
  bool attention_dropout = false;
  bool hidden_dropout = false;

  /// Why the framework would not start the job. The schedule's own refusals come from schedule_of.
  std::vector<Finding> refusals{};
  /// What else the adapter noticed, which does not keep the job from being built and timed.
  std::vector<Finding> warnings{};
  /// The settings that may change time or memory and are left out of the prediction, as the user wrote them.
  std::vector<std::string> not_modelled{};
  /// The entries of `not_modelled` with which the job may need far less memory than is predicted.
  std::vector<std::string> memory_savers{};
  /// What the settings leave open, and what is taken for it.
  std::vector<std::string> assumed{};

  /// Stages on each pipeline rank.
  Id vp() const { return std::max<Id>(count(layout) / pp, 1); }
  /// Microbatches that one pipeline runs in a step.
  Id microbatches() const;
  /// Tokens in a microbatch, over all its context ranks.
  double microbatch_tokens() const;
  /// The tokens of one step, over all replicas.
  Tokens step_tokens() const;
  /// Whether Megatron's flex dispatcher carries the tokens, with either of its back ends.
  bool has_flex_dispatcher() const {
    return dispatcher == Dispatcher::deepep || dispatcher == Dispatcher::hybridep;
  }
  /// Whether the host must read the experts' counts of tokens from the GPU before it can launch them.
  bool reads_token_counts() const { return capacity == 0 && routing.rank_capacity == 0; }
  /// Copies of a token that go to experts, with any padding.
  double routed_copies() const { return shape.experts.topk * (capacity > 0 ? capacity : 1); }
  /// The stage that is a pipeline rank's `chunk`-th.
  Id stage_of(Id rank, Id chunk) const { return stage_at(schedule.placement, pp, rank, chunk); }
  /// Whether each replica holds and updates only its share of the optimizer's state.
  bool shards_optimizer() const { return sharding != Sharding::nothing; }
  /// Whether FSDP gathers each layer's weights for every pass.
  bool gathers_layers() const { return sharding == Sharding::weights && !fsdp.keeps_weights; }
  /// Whether FSDP reduces each layer's gradients after every backward.
  bool reduces_layers() const { return sharding >= Sharding::gradients && !fsdp.keeps_gradients; }
  /// Rows of the embedding, once it is padded to divide among the tensor ranks.
  double padded_vocab() const;
  /// What the replicas shard, as one word: `none`, `optimizer`, `gradients` or `weights`.
  std::string_view sharding_name() const;
  /// The built-in schedule that the job runs.
  std::string_view schedule_name() const;
};

}  // namespace pipevet
