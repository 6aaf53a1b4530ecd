// What Megatron's validate_args and config classes reject, beside what its schedules do.

#include "schedules/job/megatron/refusals.h"

#include <fmt/core.h>

#include <algorithm>

#include "schedules/base/text.h"
#include "schedules/job/megatron/kernels.h"
#include "schedules/job/megatron/model.h"
#include "schedules/job/megatron/unmodelled.h"

namespace pipevet::megatron {
namespace {

class Validator {
 public:
  Validator(const Job& job, const Arguments& arguments)
      : job_(job), shape_(job.shape), mesh_(job.mesh), arguments_(arguments), release_(*arguments.release) {}

  std::vector<Finding> run_on_sizes() && {
    check_sizes();
    check_shape();
    return std::move(findings_);
  }

  std::vector<Finding> run() && {
    check_sizes();
    check_shape();
    check_layers();
    check_positions();
    check_precision();
    check_recompute();
    check_graphs();
    check_kernels();
    check_unmodelled();
    check_sharding();
    check_offloading();
    if (arguments_.trainer->uses_parser) check_names();
    if (shape_.experts.number > 0) check_experts();
    // Layers without experts are known to be dense only from a pattern.
    need(shape_.experts.number > 0 || !arguments_.flagged("moe_ffn_hidden_size") ||
             arguments_.text("moe_layer_freq").value_or("1") != "1",
         "moe_ffn_hidden_size", "--num-experts");
    need(mesh_.ep == 1 || shape_.experts.number > 0, "expert_model_parallel_size", "--num-experts");
    need(!job_.overlap.tp || job_.sequence_parallel, "tp_comm_overlap",
         "--sequence-parallel, with tp above 1");
    return std::move(findings_);
  }

 private:
  std::string_view owner() const {
    return arguments_.trainer->complete == nullptr ? "Megatron" : arguments_.trainer->name;
  }

  void need(bool met, std::string_view name, std::string_view what) {
    if (!met) {
      findings_.push_back(
          arguments_.refusal_at({name}, fmt::format("{}'s {} needs {}", owner(), flag_of(name), what)));
    }
  }

  bool divides(std::uint64_t part, std::string_view part_name, std::uint64_t whole, std::string_view name) {
    if (whole % part == 0) return true;
    const std::uint64_t below = whole - (whole % part);
    std::string subject = name == "world_size" ? "the number of GPUs" : flag_of(name);
    if (name == "global_batch_size" && job_.batch.unit > 1) subject += fmt::format(" x {}", job_.batch.unit);
    findings_.push_back(arguments_.refusal_at(
        {name},
        fmt::format("{} needs {} to be a multiple of {} = {}, and it is {}", owner(), subject, part_name,
                    part, whole),
        below > 0 ? fmt::format("the nearest are {} and {}", below, below + part) : ""));
    return false;
  }

  void check_global_batch() {
    const Batch& batch = job_.batch;
    if (batch.token_budget == 0) {
      divides(std::uint64_t{batch.micro} * mesh_.dp, "micro batch x dp", batch.global, "global_batch_size");
    } else if (arguments_.trainer->equal_replicas) {
      divides(mesh_.dp, "dp", batch.global, "global_batch_size");
    } else {
      need(batch.global >= mesh_.dp, "global_batch_size",
           fmt::format("a sequence for each of the {} replicas", mesh_.dp));
    }
  }

  void check_sizes() {
    const std::uint64_t pp = job_.pp;
    if (divides(pp * mesh_.tp * mesh_.cp, "tp x cp x pp", job_.gpus, "world_size")) {
      divides(pp * mesh_.etp * mesh_.ep, "expert tp x ep x pp", job_.gpus, "world_size");
      check_global_batch();
    }
    // A trainer that packs or pads sequences also pads them to divide.
    if (arguments_.is_on("shorter_sequences")) return;
    if (mesh_.cp > 1) divides(std::uint64_t{2} * mesh_.cp, "2 x cp", job_.batch.seq, "seq_length");
    if (job_.sequence_parallel) {
      divides(std::uint64_t{mesh_.tp} * mesh_.cp, "tp x cp", job_.batch.seq, "seq_length");
    }
    const bool has_table =
        arguments_.text("position_embedding_type").value_or("learned_absolute") == "learned_absolute";
    need((release_.rope_past_max_positions && !has_table) ||
             job_.batch.seq <= arguments_.number("max_position_embeddings").value_or(job_.batch.seq),
         "max_position_embeddings", fmt::format("at least the sequence length, {}", job_.batch.seq));
  }

  void check_positions() {
    const std::string positions = arguments_.choice(
        "position_embedding_type", {"learned_absolute", "rope", "mrope", "relative", "yarn", "none"});
    if (!arguments_.trainer->uses_parser) return;
    need(shape_.mtp_layers == 0 || positions == "rope" || positions == "none", "mtp_num_layers",
         "--position-embedding-type rope");
    need(positions != "mrope" || arguments_.uses("mrope_section"), "position_embedding_type",
         "--mrope-section to be mrope");
    if (arguments_.flagged("add_position_embedding") == "false" && positions != "rope") {
      findings_.push_back(arguments_.refusal_at({"add_position_embedding"},
                                                "Megatron takes --no-position-embedding only beside rope",
                                                "give --position-embedding-type none in its place"));
    }
  }

  void check_sharding() {
    const std::uint64_t replicas = std::uint64_t{mesh_.cp} * mesh_.dp;
    need(replicas % job_.fsdp.replicas == 0, "num_distributed_optimizer_instances",
         fmt::format("to divide cp x dp = {}", replicas));
    need(!arguments_.is_on("use_torch_fsdp2") ||
             (job_.pp == 1 && mesh_.ep == 1 && !arguments_.is_on("use_distributed_optimizer")),
         "use_torch_fsdp2", "pp and ep of 1, and no distributed optimizer");
    need(!arguments_.is_on("use_torch_fsdp2") || !job_.overlap.param_gather, "use_torch_fsdp2",
         "--overlap-param-gather off");
  }

  void check_offloading() {
    const Offload& offload = job_.offload;
    need(!arguments_.trainer->uses_parser || !arguments_.is_on("optimizer_cpu_offload") ||
             arguments_.is_on("use_precision_aware_optimizer"),
         "optimizer_cpu_offload", "--use-precision-aware-optimizer");
    need(!offload.modules.contains(Offload::attn_proj) || offload.modules.contains(Offload::core_attn),
         "offload_modules", "core_attn beside attn_proj");
    if (offload.layers == 0) return;
    need(job_.pp == 1, "cpu_offloading_num_layers", "pp of 1");
    need(!arguments_.text("recompute_granularity"), "cpu_offloading_num_layers", "recomputation off");
    need(arguments_.number("cpu_offloading_num_layers", 0) < shape_.layers, "cpu_offloading_num_layers",
         "to be less than --num-layers");
  }

  /// Another architecture may divide its heads in another way.
  void check_shape() {
    if (!shape_.is_known()) return;
    if (!arguments_.text("kv_channels")) {
      divides(shape_.heads, "the attention heads", shape_.hidden, "hidden_size");
    }
    divides(mesh_.tp, "tp", shape_.heads, "num_attention_heads");
    divides(shape_.kv_heads, "the query groups", shape_.heads, "num_attention_heads");
    if (mesh_.tp % shape_.kv_heads != 0 && shape_.kv_heads != shape_.heads) {
      divides(mesh_.tp, "tp", shape_.kv_heads, "num_query_groups");
    }
    if (shape_.has(Mlp::dense)) {
      divides(mesh_.tp, "tp", std::uint64_t{shape_.ffn}, "ffn_hidden_size");
    }
    if (job_.context == ContextExchange::all_to_all) {
      divides(std::uint64_t{mesh_.tp} * mesh_.cp, "tp x cp", shape_.heads, "num_attention_heads");
    }
    if (shape_.experts.number > 0) divides(mesh_.ep, "ep", shape_.experts.number, "num_experts");
  }

  void check_layers() {
    const auto check_pattern = [&](bool applies, std::string_view name) {
      if (!applies || shape_.hybrid) return;
      const std::size_t entries = chosen_layers(arguments_, name, shape_.layers).size();
      need(entries == shape_.layers, name,
           fmt::format("an entry for each of the {} layers, not {}", shape_.layers, entries));
    };
    check_pattern(shape_.experts.number > 0, "moe_layer_freq");
    check_pattern(shape_.window > 0, "window_attn_skip_freq");
    check_pattern(shape_.has(Mixer::delta_net), "linear_attention_freq");
    need(!arguments_.is_on("multi_latent_attention") || !arguments_.is_on("group_query_attention") ||
             !arguments_.trainer->uses_parser,
         "multi_latent_attention", "--group-query-attention off");
    if (!shape_.is_known()) {
      if (shape_.experts.number > 0) divides(mesh_.ep, "ep", shape_.experts.number, "num_experts");
      return;
    }
    // A plug-in may run these layers whole on every rank.
    if (has_plug_in(arguments_)) return;
    if (shape_.has(Mixer::delta_net)) {
      need(shape_.hybrid || arguments_.text("linear_attention_freq"), "experimental_attention_variant",
           "--linear-attention-freq");
      divides(shape_.delta_net.key_heads, "the key heads", shape_.delta_net.value_heads,
              "linear_num_value_heads");
      divides(std::uint64_t{mesh_.tp} * mesh_.cp, "tp x cp", shape_.delta_net.key_heads,
              "linear_num_key_heads");
    }
    if (shape_.has(Mixer::mamba)) {
      divides(mesh_.tp, "tp", shape_.mamba.groups, "mamba_num_groups");
      divides(shape_.mamba.groups, "the groups", shape_.mamba.heads, "mamba_num_heads");
    }
  }

  void check_precision() {
    need(!arguments_.is_on("bf16") || !arguments_.is_on("fp16"), "bf16", "--fp16 off");
    arguments_.choice("fp8_recipe", {"delayed", "tensorwise", "blockwise", "mxfp8", "custom"});
    need(job_.precision.fp8 || !arguments_.is_on("fp8_param_gather"), "fp8_param_gather", "--fp8-format");
    for (const char* name : {"main_grads_dtype", "main_params_dtype", "exp_avg_dtype", "exp_avg_sq_dtype"}) {
      need(arguments_.is_on("use_precision_aware_optimizer") ||
               arguments_.text(name).value_or("fp32") == "fp32",
           name, "--use-precision-aware-optimizer");
    }
    need(!arguments_.is_on("bf16") || arguments_.flagged("accumulate_allreduce_grads_in_fp32") != "true" ||
             arguments_.text("main_grads_dtype").value_or("fp32") == "fp32",
         "accumulate_allreduce_grads_in_fp32", "--main-grads-dtype fp32");
    need(!arguments_.uses("fp16_lm_cross_entropy") || arguments_.is_on("fp16"), "fp16_lm_cross_entropy",
         "--fp16");
    need(!arguments_.uses("fp32_residual_connection") || job_.precision.value == 2,
         "fp32_residual_connection", "--bf16 or --fp16");
    const bool sharded = job_.shards_optimizer() || uses_fsdp(arguments_);
    need(sharded || !arguments_.is_on("fp8_param_gather"), "fp8_param_gather", "--use-distributed-optimizer");
    need(sharded || !arguments_.is_on("use_precision_aware_optimizer"), "use_precision_aware_optimizer",
         "--use-distributed-optimizer");
  }

  bool has_delayed_scaling() const {
    return job_.precision.fp8 && job_.precision.recipe == Fp8Recipe::delayed;
  }

  void check_graphs() {
    using enum CudaGraphs::Module;
    if (job_.graphs.modules.empty() && !job_.graphs.whole_step) return;
    const CudaGraphs listed = listed_graphs(arguments_);
    const char* name = "cuda_graph_impl";
    need(arguments_.text(name) != "full_iteration" || listed.modules.empty(), name,
         "no --cuda-graph-modules to be full_iteration");
    if (job_.graphs.whole_step) return;
    for (const char* older : {"enable_cuda_graph", "external_cuda_graph"}) {
      if (arguments_.is_on(older)) name = older;
    }
    need(job_.recompute.method == Recompute::selective, name,
         "a graph of the full iteration to recompute whole layers");
    need(job_.offload.layers == 0, name, "a graph of the full iteration to offload whole layers");
    need(!job_.graphs.has(CudaGraphs::moe) || job_.capacity > 0 || arguments_.uses("moe_megakernel_backend"),
         name, "--moe-pad-expert-input-to-capacity for a graph of moe");
    const bool by_engine =
        arguments_.text("cuda_graph_impl") == "transformer_engine" || arguments_.is_on("external_cuda_graph");
    need(!by_engine || !job_.recompute.has(Recompute::moe) || !listed.has(moe_router), name,
         "moe_router left out of Transformer Engine's graphs to recompute moe");
    need(!by_engine || !listed.has(moe_preprocess) || listed.has(moe_router), name,
         "moe_router beside moe_preprocess");
    const bool has_experts = shape_.experts.number > 1;
    need(has_experts || (!listed.has(moe) && !listed.has(moe_router)), name,
         "experts for a graph of moe or moe_router");
    need(!has_experts || !listed.has(mlp) || shape_.has(Mlp::dense), name,
         "a dense layer for a graph of mlp");
  }

  void check_recompute() {
    const Recompute& recompute = job_.recompute;
    const auto granularity = arguments_.text("recompute_granularity");
    const bool method = arguments_.text("recompute_method").has_value();
    const bool layers = arguments_.text("recompute_num_layers").has_value();
    need(granularity != "full" || (method && layers), "recompute_granularity",
         "--recompute-method and --recompute-num-layers to be full");
    need(granularity != "selective" || (!method && !layers), "recompute_granularity",
         "neither --recompute-method nor --recompute-num-layers to be selective");
    need(!recompute.has(Recompute::moe_act) ||
             arguments_.is_on("moe_grouped_gemm", release_.grouped_gemm_by_default),
         "recompute_modules", "--moe-grouped-gemm for moe_act");
    need(!recompute.has(Recompute::mla_up_proj) || shape_.has_latent_attention(), "recompute_modules",
         "--multi-latent-attention for mla_up_proj");
    need(!recompute.has(Recompute::shared_experts) || !job_.overlap.shared_experts, "recompute_modules",
         "--moe-shared-expert-overlap off for shared_experts");
    need(granularity != "full" || !arguments_.is_on("moe_layer_recompute"), "moe_layer_recompute",
         "full recomputation off");
    need(
        !has_delayed_scaling() || !(recompute.has(Recompute::moe_act) || recompute.has(Recompute::layernorm)),
        "recompute_modules", "another --fp8-recipe than delayed for moe_act and layernorm");
  }

  void warn(Rule rule, std::string_view name, std::string message) {
    Finding& warning = findings_.emplace_back(arguments_.refusal_at({name}, std::move(message)));
    warning.rule = rule;
    warning.severity = Severity::warning;
  }

  void check_kernels() {
    need(shape_.mtp_layers == 0 || job_.recompute.method != Recompute::uniform || job_.recompute.layers == 1,
         "mtp_num_layers", "--recompute-num-layers 1");
    need(mesh_.cp == 1 || arguments_.text("transformer_impl") != "local", "context_parallel_size",
         "Transformer Engine");
    need(release_.te_cross_entropy || job_.cross_entropy != CrossEntropy::in_place ||
             arguments_.text("cross_entropy_fusion_impl") != "te",
         "cross_entropy_fusion_impl", "another kernel than te");
    const auto queues = arguments_.text(connections_variable);
    const bool is_checked = arguments_.trainer->uses_parser;
    if (is_checked && queues == "1" && uses_fsdp(arguments_)) {
      findings_.push_back(arguments_.refusal_at(
          {connections_variable}, "Megatron refuses FSDP with CUDA_DEVICE_MAX_CONNECTIONS=1", "unset it"));
    }
    if (queues == "1" && job_.schedule.combined) {
      warn(Rule::config, connections_variable,
           "with CUDA_DEVICE_MAX_CONNECTIONS=1 the EP overlap gains less than is predicted; 32 is usual");
    } else if (is_checked && queues && queues != "1" && mesh_.tp * mesh_.cp > 1 && !job_.schedule.combined &&
               !uses_fsdp(arguments_)) {
      warn(Rule::config, connections_variable,
           "on GPUs before B200, Megatron refuses tp or cp unless CUDA_DEVICE_MAX_CONNECTIONS is 1");
    }
  }

  void check_unmodelled() {
    need(!arguments_.uses("distribute_saved_activations") ||
             (mesh_.tp > 1 && !job_.sequence_parallel && job_.recompute.method != Recompute::selective),
         "distribute_saved_activations", "tp above 1, full recomputation and no sequence parallelism");
    need(!arguments_.uses("overlap_param_gather_with_optimizer_step") ||
             (job_.overlap.param_gather && job_.vp() > 1),
         "overlap_param_gather_with_optimizer_step", "--overlap-param-gather and interleaving");
    need(arguments_.text("cp_comm_type") != "a2a+p2p" ||
             arguments_.uses("hierarchical_context_parallel_sizes"),
         "cp_comm_type", "--hierarchical-context-parallel-sizes for a2a+p2p");
  }

  void check_names() {
    for (const auto& [name, argument] : arguments_.all()) {
      const KnownArgument* known = known_argument(name);
      if (known == nullptr) {
        check_spelling(name);
      } else if (known->treatment == Treatment::removed && arguments_.uses(name)) {
        findings_.push_back(
            arguments_.refusal_at({name}, fmt::format("Megatron no longer takes {}", flag_of(name))));
      }
    }
  }

  /// A fork may have a flag that looks like a slip, so that is not called a fault.
  void check_spelling(std::string_view name) {
    const std::string_view intended = intended_name(name);
    if (intended.empty()) return;
    warn(Rule::undecided, name,
         fmt::format("Megatron has no {}; did you mean {}?", flag_of(name), flag_of(intended)));
  }

  void check_router() {
    const bool normalises = arguments_.is_on("moe_router_pre_softmax") ||
                            arguments_.text("moe_router_score_function").value_or("softmax") != "softmax" ||
                            arguments_.text("moe_router_load_balancing_type") == "sinkhorn";
    need(shape_.experts.topk > 1 || normalises, "moe_router_topk", "--moe-router-pre-softmax to be 1");
    need(shape_.experts.group_topk <= shape_.experts.groups &&
             (!arguments_.text("moe_router_group_topk") || arguments_.text("moe_router_num_groups")),
         "moe_router_group_topk", "at least as many --moe-router-num-groups");
    need(arguments_.flagged("moe_router_enable_expert_bias") != "true" ||
             arguments_.text("moe_router_score_function").value_or("softmax") != "softmax",
         "moe_router_enable_expert_bias", "--moe-router-score-function sigmoid");
    need(arguments_.real("moe_expert_capacity_factor").value_or(-1) < 0 ||
             arguments_.text("moe_router_load_balancing_type") != "sinkhorn",
         "moe_expert_capacity_factor", "another load balancing than sinkhorn");
    for (const char* name : {"moe_router_padding_for_quantization", "moe_router_padding_for_fp8"}) {
      if (!arguments_.uses(name)) continue;
      need(job_.precision.fp8 || arguments_.uses("fp4"), name, "--fp8-format or --fp4-format");
      need(job_.dispatcher != Dispatcher::allgather, name, "the alltoall or flex dispatcher");
    }
  }

  void check_dispatcher() {
    const std::string backend = arguments_.text("moe_flex_dispatcher_backend").value_or("deepep");
    const bool flex = job_.has_flex_dispatcher();
    need((flex && backend == "deepep") || !arguments_.is_on("moe_enable_deepep"), "moe_enable_deepep",
         "--moe-token-dispatcher-type flex, with its backend deepep");
    need(!flex || mesh_.etp * mesh_.ep > 1 || (backend == "hybridep" && release_.hybridep_on_one_gpu),
         "moe_token_dispatcher_type", "ep or expert tp above 1 to be flex");
    const bool padded = arguments_.is_on("moe_pad_expert_input_to_capacity");
    need(!padded || job_.capacity > 0, "moe_pad_expert_input_to_capacity", "--moe-expert-capacity-factor");
    need(!padded || !flex || backend != "deepep", "moe_pad_expert_input_to_capacity",
         "another dispatcher than DeepEP");
    if (!job_.overlap.shared_experts || shape_.experts.shared_ffn == 0) return;
    need(job_.dispatcher == Dispatcher::alltoall || (flex && release_.shared_expert_overlap_with_flex),
         "moe_shared_expert_overlap",
         release_.shared_expert_overlap_with_flex ? "the alltoall or flex dispatcher"
                                                  : "the alltoall dispatcher");
  }

  /// The schedule has refusals of its own.
  void check_overlap() {
    constexpr std::string_view name = "overlap_moe_expert_parallel_comm";
    need(!job_.overlap.shared_experts, name, "--moe-shared-expert-overlap off");
    need(!job_.recompute.has(Recompute::moe) || release_.overlap_with_moe_recompute, name,
         "moe out of --recompute-modules");
    need(shape_.mtp_layers == 0 || job_.pp > 1 || release_.overlap_with_mtp_on_one_rank, name,
         "pp above 1 for an MTP layer");
    if (job_.recompute.method == Recompute::selective) {
      need(!arguments_.text("recompute_method") && !arguments_.text("recompute_num_layers"), name,
           "--recompute-method and --recompute-num-layers left out");
    } else if (release_.overlap_with_full_recompute) {
      const auto need_for_recompute = [&](bool met, std::string_view what) {
        need(met, name, fmt::format("{} for full recomputation", what));
      };
      need_for_recompute(!job_.attention_dropout && !job_.hidden_dropout,
                         "--attention-dropout 0 and --hidden-dropout 0");
      need_for_recompute(!has_delayed_scaling(), "another --fp8-recipe than delayed");
      need_for_recompute(shape_.mtp_layers <= 1, "at most one MTP layer");
      for (const char* other : {"distribute_saved_activations", "fine_grained_activation_offloading",
                                "moe_paged_stash", "cuda_graph_impl"}) {
        need_for_recompute(!arguments_.uses(other), flag_of(other) + " left out");
      }
    }
  }

  void check_experts() {
    check_router();
    check_dispatcher();
    const Experts& experts = shape_.experts;
    divides(mesh_.etp, "expert tp", experts.ffn, "moe_ffn_hidden_size");
    if (arguments_.text("moe_router_group_topk")) {
      divides(experts.groups, "the router's groups", experts.number, "num_experts");
    }
    need(experts.topk <= experts.number, "moe_router_topk", "no more than --num-experts");
    need(!shape_.bias || mesh_.etp == 1, "num_experts", "--disable-bias-linear, or an expert tp of 1");
    if (job_.schedule.combined) check_overlap();
  }

  const Job& job_;
  const Shape& shape_;
  const Mesh& mesh_;
  const Arguments& arguments_;
  const MegatronRelease& release_;
  std::vector<Finding> findings_;
};

}  // namespace

std::vector<Finding> validate(const Job& job, const Arguments& arguments) {
  return Validator(job, arguments).run();
}

std::vector<Finding> validate_sizes(const Job& job, const Arguments& arguments) {
  return Validator(job, arguments).run_on_sizes();
}

}  // namespace pipevet::megatron
