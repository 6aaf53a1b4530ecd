#include "schedules/job/megatron/kernels.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "schedules/base/text.h"

namespace pipevet::megatron {
namespace {

void read_dispatcher(const Arguments& arguments, Job& job) {
  const std::string type =
      arguments.choice("moe_token_dispatcher_type", {"", "allgather", "alltoall", "alltoall_seq", "flex"});
  if (type.empty() ? arguments.release->alltoall_by_default : type != "allgather")
    job.dispatcher = Dispatcher::alltoall;
  if (type != "flex") return;
  const std::string backend = arguments.text("moe_flex_dispatcher_backend").value_or("deepep");
  const bool hybrid = backend == "hybridep";
  job.dispatcher = hybrid ? Dispatcher::hybridep : Dispatcher::deepep;
  const auto own_sms = arguments.number(hybrid ? "moe_hybridep_num_sms" : "moe_deepep_num_sms");
  job.dispatcher_sms =
      arguments.number("moe_flex_dispatcher_num_sms").value_or(own_sms.value_or(hybrid ? 16 : 20));
  if (!hybrid && backend != "deepep")
    job.not_modelled.push_back(spelled("moe_flex_dispatcher_backend", {backend}));
}

void read_routing(const Arguments& arguments, Job& job) {
  if (arguments.is_on("moe_pad_expert_input_to_capacity")) {
    job.capacity = std::max(arguments.real("moe_expert_capacity_factor").value_or(0), 0.0);
  }
  if (job.capacity == 0 && arguments.real("moe_expert_capacity_factor") > 0.0) {
    job.not_modelled.emplace_back("the tokens that --moe-expert-capacity-factor drops");
  }
  Routing& routing = job.routing;
  routing = {.load = arguments.real("expert_load"),
             .rank_capacity = std::max(arguments.real("moe_expert_rank_capacity_factor").value_or(0), 0.0),
             .stashes = arguments.is_on("moe_paged_stash")};
  if (routing.load.value_or(1) < 1 || (job.mesh.ep > 1 && routing.load.value_or(1) > job.mesh.ep)) {
    arguments.refuse(
        "expert_load",
        "--expert-load takes the fullest rank's tokens over the mean, which is at least 1 and at most ep");
  }
  const bool is_fixed = job.capacity > 0 || job.mesh.ep == 1;
  if (routing.load && is_fixed) {
    job.warnings.push_back({Rule::ignored_input, Severity::warning,
                            "--expert-load is ignored, because every expert rank has as many tokens"});
  }
  if (is_fixed || (!routing.load && arguments.is_on("moe_router_force_load_balancing"))) routing.load = 1;
}

void read_experts(const Arguments& arguments, Job& job) {
  read_dispatcher(arguments, job);
  read_routing(arguments, job);
  job.fused_permute = arguments.is_on("moe_permute_fusion");
  job.fused_router = arguments.is_on("moe_router_fusion");
  job.grouped_gemm = arguments.is_on("moe_grouped_gemm", arguments.release->grouped_gemm_by_default);
  job.fused_experts = job.grouped_gemm && arguments.is_on("use_transformer_engine_op_fuser");
}

void read_context_exchange(const Arguments& arguments, Job& job) {
  const std::string exchange = arguments.text("cp_comm_type").value_or("p2p");
  const auto kinds = split(exchange, ' ');
  if (kinds.front() == "a2a") job.context = ContextExchange::all_to_all;
  if (kinds.front().starts_with("all")) job.context = ContextExchange::all_gather;
  const bool mixed = std::ranges::count(kinds, kinds.front()) != std::ssize(kinds);
  if (mixed || (job.context == ContextExchange::ring && kinds.front() != "p2p")) {
    job.not_modelled.push_back(spelled("cp_comm_type", {exchange}));
  }
}

void read_loss(const Arguments& arguments, Job& job) {
  if (arguments.is_on("cross_entropy_loss_fusion")) {
    const std::string kernel = arguments.choice("cross_entropy_fusion_impl", {"native", "te", "liger"});
    job.cross_entropy = kernel == "native" ? CrossEntropy::fused : CrossEntropy::in_place;
    if (kernel == "liger") job.not_modelled.push_back(spelled("cross_entropy_fusion_impl", {kernel}));
  }
  if (arguments.is_on("defer_embedding_wgrad_compute")) {
    const Id limit = arguments.number("wgrad_deferral_limit", 0).value_or(0);
    job.deferred_wgrads = limit == 0 ? none : limit;
  }
}

/// With no list, a graph holds all of a layer that has a fixed shape.
CudaGraphs graphs_of(const Arguments& arguments, const Job& job) {
  using enum CudaGraphs::Module;
  const std::string kind =
      arguments.choice("cuda_graph_impl", {"none", "local", "transformer_engine", "full_iteration"});
  if (kind == "none" && !arguments.is_on("enable_cuda_graph") && !arguments.is_on("external_cuda_graph"))
    return {};
  CudaGraphs graphs = listed_graphs(arguments);
  if (graphs.whole_step || kind == "full_iteration") return {.whole_step = true};
  if (graphs.modules.empty()) graphs.modules = {attn, mlp, mamba, job.capacity > 0 ? moe : moe_preprocess};
  if (graphs.has(moe) || (kind == "local" && graphs.has(moe_router))) graphs.modules.insert(moe_preprocess);
  if (graphs.has(moe_preprocess)) graphs.modules.insert(moe_router);
  return graphs;
}

}  // namespace

/// A log prints each module as `<CudaGraphModule.attn: 2>`.
CudaGraphs listed_graphs(const Arguments& arguments) {
  CudaGraphs graphs;
  for (const char* name : {"cuda_graph_modules", "cuda_graph_scope", "cuda_graph_scope_deprecated"}) {
    std::string list = arguments.text(name).value_or("");
    std::ranges::replace(list, ',', ' ');
    for (std::string_view word : split(list, ' ')) {
      if (word.empty() || word.ends_with('>')) continue;
      word = split(split(word, '.').back(), ':').front();
      const auto& names = CudaGraphs::module_names;
      if (const auto* found = std::ranges::find(names, word); found != names.end()) {
        graphs.modules.insert(static_cast<CudaGraphs::Module>(found - names.begin()));
      } else if (word == "full_iteration") {
        graphs.whole_step = true;
      } else if (word != "full" && word != "full_iteration_inference") {
        arguments.refuse(name, fmt::format("{} takes {} or full_iteration, not {}", arguments.label(name),
                                           fmt::join(names, ", "), quote(word)));
      }
    }
  }
  return graphs;
}

void read_kernels(const Arguments& arguments, Job& job) {
  if (job.shape.experts.number > 0) {
    read_experts(arguments, job);
  } else if (arguments.text("expert_load")) {
    job.warnings.push_back({Rule::ignored_input, Severity::warning,
                            "--expert-load is ignored, because the model has no experts"});
  }
  const std::string backend =
      arguments.choice("attention_backend", {"auto", "flash", "fused", "unfused", "local"});
  const bool local = arguments.text("transformer_impl") == "local" && !arguments.is_on("use_flash_attn");
  job.fused_attention = backend != "unfused" && backend != "local" && !local;
  job.attention_dropout = arguments.real("attention_dropout").value_or(0.1) > 0;
  job.hidden_dropout = arguments.real("hidden_dropout").value_or(0.1) > 0;
  job.fused_rope = job.shape.positions > 0 || arguments.is_on("apply_rope_fusion", true);
  job.fused_swiglu = arguments.is_on("bias_swiglu_fusion", true);
  job.fused_wgrad = arguments.is_on("gradient_accumulation_fusion", true);
  read_loss(arguments, job);
  if (job.mesh.cp > 1) read_context_exchange(arguments, job);
  if (job.precision.fp8 && arguments.text("fp8_recipe") == "custom")
    job.not_modelled.push_back(spelled("fp8_recipe", {"custom"}));
  job.graphs = graphs_of(arguments, job);
}

}  // namespace pipevet::megatron
