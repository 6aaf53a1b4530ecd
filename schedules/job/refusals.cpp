// What Megatron's validate_args and config classes reject, beside what its schedules do.

#include <fmt/core.h>

#include <algorithm>

#include "schedules/job/job.h"

namespace pipevet {
namespace {

class Validator {
 public:
  Validator(const Job& job, const Arguments& arguments)
      : job_(job), shape_(job.shape), mesh_(job.mesh), arguments_(arguments) {}

  std::vector<Finding> run() && {
    check_sizes();
    check_shape();
    check_precision();
    check_recompute();
    if (shape_.experts.number > 0) check_experts();
    need(mesh_.ep == 1 || shape_.experts.number > 0, "expert_model_parallel_size", "--num-experts");
    need(!job_.overlap_tp || job_.sequence_parallel, "tp_comm_overlap",
         "--sequence-parallel, with tp above 1");
    return std::move(refusals_);
  }

 private:
  void need(bool met, std::string_view name, std::string_view what) {
    if (!met)
      refusals_.push_back(
          refusal_at(arguments_, {name}, fmt::format("Megatron's {} needs {}", flag_of(name), what)));
  }

  bool divides(std::uint64_t part, std::string_view part_name, std::uint64_t whole, std::string_view name) {
    if (whole % part == 0) return true;
    const std::uint64_t below = whole - (whole % part);
    const std::string subject = name == "world_size" ? "the number of GPUs" : flag_of(name);
    refusals_.push_back(
        refusal_at(arguments_, {name},
                   fmt::format("Megatron needs {} to be a multiple of {} = {}, and it is {}", subject,
                               part_name, part, whole),
                   below > 0 ? fmt::format("the nearest are {} and {}", below, below + part) : ""));
    return false;
  }

  void check_sizes() {
    const std::uint64_t pp = job_.pp;
    if (divides(pp * mesh_.tp * mesh_.cp, "tp x cp x pp", job_.gpus, "world_size")) {
      divides(pp * mesh_.etp * mesh_.ep, "expert tp x ep x pp", job_.gpus, "world_size");
      divides(std::uint64_t{job_.micro_batch} * mesh_.dp, "micro batch x dp", job_.global_batch,
              "global_batch_size");
    }
    if (mesh_.cp > 1) divides(std::uint64_t{2} * mesh_.cp, "2 x cp", job_.seq, "seq_length");
    if (job_.sequence_parallel)
      divides(std::uint64_t{mesh_.tp} * mesh_.cp, "tp x cp", job_.seq, "seq_length");
    need(job_.seq <= arguments_.number("max_position_embeddings").value_or(job_.seq),
         "max_position_embeddings", fmt::format("at least the sequence length, {}", job_.seq));
  }

  void check_shape() {
    if (!arguments_.text("kv_channels"))
      divides(shape_.heads, "the attention heads", shape_.hidden, "hidden_size");
    divides(mesh_.tp, "tp", shape_.heads, "num_attention_heads");
    divides(shape_.kv_heads, "the query groups", shape_.heads, "num_attention_heads");
    if (mesh_.tp % shape_.kv_heads != 0 && shape_.kv_heads != shape_.heads)
      divides(mesh_.tp, "tp", shape_.kv_heads, "num_query_groups");
    const std::vector<bool> sparse = shape_.expert_layers();
    need(sparse.size() == shape_.layers, "moe_layer_freq",
         fmt::format("an entry for each of the {} layers, not {}", shape_.layers, sparse.size()));
    if (std::ranges::find(sparse, false) != sparse.end()) {
      divides(mesh_.tp, "tp", std::uint64_t{shape_.ffn}, "ffn_hidden_size");
    }
    if (job_.context == ContextExchange::all_to_all) {
      divides(std::uint64_t{mesh_.tp} * mesh_.cp, "tp x cp", shape_.heads, "num_attention_heads");
    }
    need(!shape_.latent || !arguments_.is_on("group_query_attention"), "multi_latent_attention",
         "--group-query-attention off");
  }

  void check_precision() {
    need(!arguments_.is_on("bf16") || !arguments_.is_on("fp16"), "bf16", "--fp16 off");
    const bool sharded = job_.distributed_optimizer || !job_.other_storage.empty();
    need(sharded || !arguments_.is_on("fp8_param_gather"), "fp8_param_gather", "--use-distributed-optimizer");
    need(sharded || !arguments_.is_on("use_precision_aware_optimizer"), "use_precision_aware_optimizer",
         "--use-distributed-optimizer");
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
    need(!recompute.has(Recompute::moe_act) || arguments_.is_on("moe_grouped_gemm"), "recompute_modules",
         "--moe-grouped-gemm for moe_act");
    need(!recompute.has(Recompute::mla_up_proj) || shape_.latent, "recompute_modules",
         "--multi-latent-attention for mla_up_proj");
    need(!recompute.has(Recompute::shared_experts) || !job_.overlap_shared, "recompute_modules",
         "--moe-shared-expert-overlap off for shared_experts");
    const bool delayed = job_.precision.fp8 && arguments_.text("fp8_recipe").value_or("delayed") == "delayed";
    need(!delayed || !(recompute.has(Recompute::moe_act) || recompute.has(Recompute::layernorm)),
         "recompute_modules", "another --fp8-recipe than delayed for moe_act and layernorm");
  }

  void check_experts() {
    const Experts& experts = shape_.experts;
    divides(mesh_.ep, "ep", experts.number, "num_experts");
    divides(mesh_.etp, "expert tp", experts.ffn, "moe_ffn_hidden_size");
    if (experts.group_topk < experts.groups)
      divides(experts.groups, "the router's groups", experts.number, "num_experts");
    need(experts.topk <= experts.number, "moe_router_topk", "no more than --num-experts");
    need(!shape_.bias || mesh_.etp == 1, "num_experts", "--disable-bias-linear, or an expert tp of 1");
    const bool padded = arguments_.is_on("moe_pad_expert_input_to_capacity");
    need(!padded || job_.capacity > 0, "moe_pad_expert_input_to_capacity", "--moe-expert-capacity-factor");
    const bool deepep = job_.dispatcher == Dispatcher::deepep &&
                        arguments_.text("moe_flex_dispatcher_backend").value_or("deepep") == "deepep";
    need(!padded || !deepep, "moe_pad_expert_input_to_capacity", "another dispatcher than DeepEP");
    need(!job_.overlap_shared || experts.shared_ffn == 0 || job_.dispatcher != Dispatcher::allgather,
         "moe_shared_expert_overlap", "the alltoall or flex dispatcher");
    if (!job_.overlap_experts) return;
    need(!job_.overlap_shared, "overlap_moe_expert_parallel_comm", "--moe-shared-expert-overlap off");
    need(!job_.recompute.has(Recompute::moe), "overlap_moe_expert_parallel_comm",
         "moe out of --recompute-modules");
  }

  const Job& job_;
  const Shape& shape_;
  const Mesh& mesh_;
  const Arguments& arguments_;
  std::vector<Finding> refusals_;
};

}  // namespace

Finding refusal_at(const Arguments& arguments, std::initializer_list<std::string_view> names,
                   std::string message, std::string hint) {
  Finding finding{.message = std::move(message), .hint = std::move(hint)};
  for (const std::string_view name : names) {
    const auto found = arguments.all().find(name);
    if (found == arguments.all().end() || found->second.line == 0) continue;
    finding.file = found->second.file;
    finding.place = {found->second.line};
    break;
  }
  return finding;
}

std::vector<Finding> job_refusals(const Job& job, const Arguments& arguments) {
  return Validator(job, arguments).run();
}

}  // namespace pipevet
