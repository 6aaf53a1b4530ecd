#include "sim/plan/space.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "schedules/base/text.h"
#include "schedules/job/megatron/adapter.h"
#include "schedules/job/megatron/model.h"
#include "schedules/job/megatron/stages.h"
#include "sim/cost/job_costs.h"
#include "sim/plan/bounds.h"
#include "sim/plan/layouts.h"

namespace pipevet::plan {
namespace {

using megatron::spelled;

constexpr Id most_chunks = 16;
constexpr Id most_micro_batch = 16;
/// A context rank with fewer tokens of a sequence than this has too little attention to hide its ring.
constexpr Id least_context = 2048;

constexpr std::string_view chunks_name = "num_virtual_stages_per_pipeline_rank";
constexpr std::string_view layout_names =
    "pipeline_model_parallel_layout num_layers_per_virtual_pipeline_stage decoder_first_pipeline_num_layers "
    "decoder_last_pipeline_num_layers account_for_embedding_in_pipeline_split "
    "account_for_loss_in_pipeline_split";
constexpr std::string_view recompute_names =
    "recompute_granularity recompute_method recompute_num_layers recompute_modules moe_layer_recompute";
constexpr std::string_view other_searched_names =
    "tensor_model_parallel_size context_parallel_size pipeline_model_parallel_size "
    "expert_model_parallel_size "
    "expert_tensor_parallel_size micro_batch_size num_virtual_stages_per_pipeline_rank sequence_parallel "
    "tp_comm_overlap overlap_moe_expert_parallel_comm delay_wgrad_compute "
    "ep_overlap_early_attn_memory_release "
    "moe_token_dispatcher_type microbatch_group_size_per_vp_stage overlap_p2p_comm "
    "overlap_p2p_comm_warmup_flush "
    "moe_enable_deepep distribute_saved_activations overlap_param_gather_with_optimizer_step";

std::vector<std::string_view> searched_names() {
  std::vector<std::string_view> names;
  for (const std::string_view list : {other_searched_names, recompute_names, layout_names}) {
    std::ranges::copy(split(list, ' '), std::back_inserter(names));
  }
  return names;
}

/// Nothing for an argument at its default, for which Megatron may have no flag.
std::optional<std::string> effective_value(const Arguments& arguments, std::string_view name) {
  const auto found = arguments.all().find(name);
  if (found == arguments.all().end()) return std::nullopt;
  const std::string& value = found->second.value;
  if (value == "None" || value == (name == "overlap_p2p_comm" ? "true" : "false")) return std::nullopt;
  return value;
}

bool names_any(const Arguments& arguments, std::string_view names) {
  return std::ranges::any_of(split(names, ' '), [&](std::string_view name) { return arguments.names(name); });
}

/// A plan's own advice sets the variable that FSDP would refuse.
Arguments base_of(const Arguments& arguments, const Arguments& added) {
  Arguments base = without_searched(arguments);
  base.override_with(added);
  if (megatron::uses_fsdp(base)) base.erase(megatron::connections_variable);
  for (const auto& [name, argument] : arguments.all()) {
    // A job is built for each layout, so what says nothing is dropped once.
    const megatron::KnownArgument* known = megatron::known_argument(name);
    if (known == nullptr || known->treatment == megatron::Treatment::modelled || !known->is_megatrons())
      continue;
    if (known->is_passed_over() || !arguments.uses(name)) base.erase(name);
  }
  base.set("micro_batch_size", {"1"});
  required(base, "global_batch_size", "global batch; give --global-batch N");
  base.erase("decrease_batch_size_if_needed");
  return base;
}

/// An override cannot leave out what a file sets, nor a flag what a trainer does by default. These values
/// undo those.
std::map<std::string_view, std::string> resets_of(const Arguments& arguments) {
  std::map<std::string_view, std::string> resets;
  const megatron::Trainer& trainer = *arguments.trainer;
  if (trainer.notation == megatron::Trainer::own_flags) resets["recompute_granularity"] = "none";
  if (trainer.notation != megatron::Trainer::overrides) return resets;
  for (const std::string_view name : searched_names()) {
    const auto value = effective_value(arguments, name);
    const bool has_switch = !trainer.recompute_switch.empty() && name.starts_with("recompute_");
    if (!value || has_switch || name == "micro_batch_size" || name.ends_with("_parallel_size") ||
        name == "moe_token_dispatcher_type" || arguments.all().find(name)->second.key.empty())
      continue;
    resets[name] = "null";
    if (value == "true") resets[name] = "false";
    if (value == "false") resets[name] = "true";
  }
  return resets;
}

/// A rack's NVLink would allow more, but products that narrow are slow.
Id most_tensor_ranks(const Gpu& gpu) { return std::max<Id>(static_cast<Id>(gpu.node_gpus), 8); }

std::vector<Id> divisors(Id n, double most) {
  std::vector<Id> found;
  for (Id d = 1; d == 1 || (d <= n && d <= most); ++d) {
    if (n % d == 0) found.push_back(d);
  }
  return found;
}

/// From the cheapest to the one that saves most. What Megatron would refuse for this job is left out.
std::vector<Recompute> selective_steps(const Job& job, bool delayed_scaling) {
  using enum Recompute::Module;
  const Shape& shape = job.shape;
  const bool experts = shape.experts.number > 0;
  std::vector<Recompute> steps(1);
  const auto add = [&](std::initializer_list<std::pair<Recompute::Module, bool>> modules) {
    Recompute next = steps.back();
    for (const auto& [module, applies] : modules) {
      if (applies) next.modules.insert(module);
    }
    if (next != steps.back()) steps.push_back(next);
  };
  add({{layernorm, (experts || shape.has_latent_attention()) && !delayed_scaling},
       {moe_act, experts && job.grouped_gemm && !delayed_scaling},
       {core_attn, !job.fused_attention}});
  add({{mla_up_proj, shape.has_latent_attention()}});
  add({{mlp, shape.has(Mlp::dense)},
       {shared_experts, shape.experts.shared_ffn > 0 && !job.overlap.shared_experts}});
  add({{moe, experts && !job.schedule.combined}});
  // The whole of a layer's experts includes these.
  if (steps.back().has(moe))
    std::erase_if(steps.back().modules,
                  [](auto module) { return module == moe_act || module == shared_experts; });
  return steps;
}

}  // namespace

std::string_view name(Reason reason) {
  constexpr auto names =
      std::to_array<std::string_view>({"refused", "memory", "bound", "slower", "fault", "untimed"});
  return names.at(static_cast<std::size_t>(reason));
}

void Rejections::add(const Rejections& other) {
  std::ranges::transform(counts, other.counts, counts.begin(), std::plus());
  for (const auto& [cause, number] : other.causes) causes[cause] += number;
  if (other.least_gib < least_gib) std::tie(least_gib, leanest) = std::tie(other.least_gib, other.leanest);
}

/// Tries the layouts of one choice of sizes and overlap.
class Space::Explorer {
 public:
  Explorer(const Space& space, const Candidate& start, const Job& job, Rejections& rejections)
      : space_(space), candidate_(start), rejections_(rejections) {
    const bool delayed = job.precision.fp8 && space.base_.text("fp8_recipe").value_or("delayed") == "delayed";
    std::vector<Recompute> steps = selective_steps(job, delayed);
    if (space.pinned_recompute_) steps = {job.recompute};
    if (space.whole_layers_) steps = fixed_steps(*space.whole_layers_);
    fixed_ = count(steps);
    if (space.whole_layers_ ? steps.empty() : !space.pinned_recompute_ && !job.schedule.combined) {
      const auto method = space.whole_layers_.value_or(WholeLayers()).method;
      steps.insert(steps.end(), {{Recompute::block, 1}, {method.value_or(Recompute::uniform), 1}});
    }
    jobs_.assign(steps.size(), job);
    for (const Id step : ids(count(steps))) jobs_[step].recompute = steps[step];
    model_costs_.resize(steps.size());
  }

  void explore(std::vector<Candidate>& found) {
    const Job& job = jobs_.front();
    if (space_.pinned_layout_) return consider(job.layout, found);
    const bool interleaves = job.pp > 1 && space_.base_.trainer->interleaves &&
                             (job.batch.token_budget > 0 || job.microbatches() % job.pp == 0);
    const Id most = std::min(interleaves ? std::max(most_chunks, space_.pinned_vp_.value_or(0)) : 1,
                             (job.shape.layers + 2) / job.pp);
    for (Id vp = job.schedule.combined && job.pp > 1 ? 2 : 1; vp <= most; ++vp) {
      if (vp != space_.pinned_vp_.value_or(vp)) continue;
      for (const Layout& layout : balanced_layouts(model_cost(0), vp)) consider(layout, found);
    }
  }

 private:
  /// The choices that the pins leave, if they leave the number of layers no room to be searched.
  static std::vector<Recompute> fixed_steps(const WholeLayers& pins) {
    if (!pins.layers && pins.method != Recompute::uniform) return {};
    const Id layers = pins.layers.value_or(1);
    if (pins.method) return {{*pins.method, layers}};
    return {{Recompute::block, layers}, {Recompute::uniform, layers}};
  }

  const ModelCost& model_cost(std::size_t step) {
    if (!model_costs_[step]) model_costs_[step] = std::make_unique<ModelCost>(jobs_[step], space_.gpu_);
    return *model_costs_[step];
  }

  void consider(const Layout& layout, std::vector<Candidate>& found) {
    const std::vector<Stage> stages = jobs_.front().shape.stages(layout);
    double peak = 0;
    const auto fits = [&](std::size_t step) {
      peak = Bounds(model_cost(step), stages).peak_gib();
      return peak <= space_.gpu_.usable_gib();
    };
    const auto described = [&](std::size_t step) {
      Candidate candidate = candidate_;
      candidate.recompute = jobs_[step].recompute;
      candidate.layout = megatron::layout_notation(layout);
      candidate.vp = count(layout) / candidate.sizes.pp;
      candidate.bound_s = Bounds(model_cost(step), stages).step_s();
      return candidate;
    };
    if (fixed_ > 0 && fits(0)) return found.push_back(described(0));
    const Id deepest =
        std::max<Id>(count(std::ranges::max(stages, {}, [](auto& s) { return s.layers.size(); }).layers), 1);
    const std::size_t last = jobs_.size() - 1;
    const bool searches_depth = jobs_.size() > fixed_;
    if (searches_depth && jobs_[last].recompute.method == Recompute::block)
      jobs_[last].recompute.layers = deepest;
    if (!fits(last)) {
      ++rejections_[Reason::memory];
      if (peak >= rejections_.least_gib) return;
      rejections_.least_gib = peak;
      rejections_.leanest = fmt::to_string(fmt::join(space_.flags_of(described(last)), " "));
      return;
    }
    const Ids steps = ids(std::min<Id>(1, fixed_), fixed_);
    if (const auto step = std::ranges::find_if(steps, fits); step != steps.end()) {
      found.push_back(described(*step));
    }
    if (!searches_depth) return;
    if (!space_.base_.trainer->recompute_switch.empty()) return found.push_back(described(last));

    const Ids depths = ids(1, deepest);
    Id& blocked = jobs_[fixed_].recompute.layers;
    const auto depth = std::ranges::partition_point(depths, [&](Id layers) {
      blocked = layers;
      return !fits(fixed_);
    });
    blocked = depth == depths.end() ? 1 : *depth;
    found.push_back(described(depth == depths.end() ? last : fixed_));
  }

  const Space& space_;
  const Candidate& candidate_;
  Rejections& rejections_;
  /// The job with each of `fixed_` recomputations, from the cheapest. Where the number of recomputed layers
  /// is searched, two more follow: the block method, and all layers.
  std::vector<Job> jobs_;
  std::vector<std::unique_ptr<ModelCost>> model_costs_;
  Id fixed_ = 0;
};

Space::Space(const Arguments& arguments, Arguments pinned, const Gpu& gpu, Arguments added)
    : base_(base_of(arguments, added)),
      added_(std::move(added)),
      resets_(resets_of(arguments)),
      pinned_(std::move(pinned)),
      pinned_vp_(pinned_.number(chunks_name)),
      pinned_layout_(names_any(pinned_, layout_names) ||
                     pinned_.text(megatron::hybrid_pattern_name(pinned_)).value_or("").find('|') !=
                         std::string::npos),
      pinned_recompute_(names_any(pinned_, recompute_names)),
      gpu_(gpu),
      job_(megatron::job_of(base_)) {
  static_cast<void>(ModelCost(job_, gpu));
  if (!pinned_layout_) pinned_.erase(chunks_name);
  if (pinned_recompute_) unpin_recompute();
}

/// Megatron needs several flags for one recomputation. Those that are given imply the granularity, and those
/// that are missing are searched.
void Space::unpin_recompute() {
  const std::string method = pinned_.choice("recompute_method", {"", "uniform", "block"});
  const auto layers = pinned_.number("recompute_num_layers", method == "block" ? 0 : 1);
  if (!pinned_.names("recompute_granularity") && (!method.empty() || layers)) {
    pinned_.set("recompute_granularity", {"full"});
  } else if (!pinned_.names("recompute_granularity") && pinned_.text("recompute_modules")) {
    pinned_.set("recompute_granularity", {"selective"});
  }
  if (pinned_.text("recompute_granularity") != "full") return;
  WholeLayers& pins = whole_layers_.emplace(std::nullopt, layers);
  if (!method.empty()) pins.method = method == "block" ? Recompute::block : Recompute::uniform;
  for (const std::string_view name : split(recompute_names, ' ')) pinned_.erase(name);
  pinned_recompute_ = false;
}

std::vector<Id> Space::choices(std::string_view name, const std::vector<Id>& open) const {
  const auto pinned = pinned_.number(name);
  return pinned ? std::vector{*pinned} : open;
}

/// Twice the context ranks with twice the micro batch is the same tokens on each GPU, and a ring as well. A
/// budget of tokens for each GPU doubles the microbatch by itself.
bool Space::has_twin_with_less_context(const Sizes& sizes) const {
  const auto budget = base_.number("microbatch_tokens_per_gpu");
  if (!budget) return std::gcd(sizes.cp, sizes.micro_batch) > 1;
  const Id replicas = std::max<Id>(job_.gpus / sizes.tp / sizes.pp, 1);
  return std::ranges::any_of(divisors(sizes.cp, sizes.cp - 1), [&](Id cp) {
    return cp < sizes.cp && std::uint64_t{*budget} * cp >= job_.batch.seq &&
           job_.batch.global % (replicas / cp) == 0;
  });
}

std::vector<Sizes> Space::all_sizes() const {
  const Shape& shape = job_.shape;
  const Id gpus = job_.gpus;
  std::vector<Sizes> all(1);
  const auto vary = [&](Id Sizes::* field, std::string_view name, const auto& open) {
    for (const Sizes& sizes : std::exchange(all, {})) {
      for (const Id size : choices(name, open(sizes))) all.emplace_back(sizes).*field = size;
    }
  };
  const double node = std::min<Id>(Links(gpu_, job_).node_gpus(), most_tensor_ranks(gpu_));
  vary(&Sizes::tp, "tensor_model_parallel_size",
       [&](Sizes) { return divisors(std::gcd(gpus, shape.kv_heads), node); });
  vary(&Sizes::cp, "context_parallel_size",
       [&](Sizes s) { return divisors(gpus / s.tp, 1.0 * job_.batch.seq / least_context); });
  vary(&Sizes::pp, "pipeline_model_parallel_size", [&](Sizes s) {
    return divisors(gpus / s.tp / s.cp, megatron::uses_fsdp(base_) ? 1 : shape.layers + 2);
  });
  vary(&Sizes::micro_batch, "micro_batch_size", [&](Sizes s) {
    const Id dp = std::max<Id>(gpus / s.tp / s.cp / s.pp, 1);
    const Id samples = job_.batch.global / job_.batch.micro;
    return divisors(job_.batch.token_budget == 0 && samples % dp == 0 ? samples / dp : 1, most_micro_batch);
  });

  if (!pinned_.names("context_parallel_size") && !pinned_.names("micro_batch_size")) {
    std::erase_if(all, [&](const Sizes& s) { return has_twin_with_less_context(s); });
  }
  if (shape.experts.number == 0) return all;
  vary(&Sizes::ep, "expert_model_parallel_size",
       [&](Sizes s) { return divisors(std::gcd(gpus / s.pp, shape.experts.number), gpus); });
  // Experts are cut up only once there are none left to spread.
  vary(&Sizes::etp, "expert_tensor_parallel_size",
       [&](Sizes s) { return divisors(gpus / s.pp / s.ep, s.ep == shape.experts.number ? node : 1); });
  return all;
}

/// DeepEP takes one node, or whole nodes of 8 up to 160 ranks.
std::string Space::dispatcher_for(const Sizes& sizes) const {
  const bool suits =
      sizes.etp == 1 && sizes.ep > 1 && sizes.ep <= 160 && (8 % sizes.ep == 0 || sizes.ep % 8 == 0);
  return suits && job_.capacity == 0 && job_.shape.experts.topk > 2 ? "flex" : "alltoall";
}

Arguments Space::settings_of(const Candidate& candidate) const {
  const Sizes& sizes = candidate.sizes;
  const Recompute& recompute = candidate.recompute;
  Arguments settings;
  const auto set = [&](std::string_view name, const auto& value) {
    settings.set(name, {fmt::to_string(value)});
  };
  set("tensor_model_parallel_size", sizes.tp);
  set("context_parallel_size", sizes.cp);
  set("pipeline_model_parallel_size", sizes.pp);
  if (job_.batch.token_budget == 0) set("micro_batch_size", sizes.micro_batch);
  if (sizes.tp > 1) set("sequence_parallel", true);
  // The overlap's buffers are made once, for microbatches of one length.
  const bool has_one_length = !job_.batch.variable_lengths && job_.batch.token_budget == 0;
  if (sizes.tp > 1 && has_one_length && pinned_.is_on("sequence_parallel", true))
    set("tp_comm_overlap", true);
  if (sizes.pp > 1 && !pinned_layout_ && job_.shape.hybrid) {
    const std::string_view name = megatron::hybrid_pattern_name(base_);
    set(name, megatron::staged_pattern(base_.text(name).value_or(""), parse_layout(candidate.layout)));
  } else if (sizes.pp > 1 && !pinned_layout_) {
    set("pipeline_model_parallel_layout", candidate.layout);
    if (base_.trainer->needs_chunks && candidate.vp > 1) set(chunks_name, candidate.vp);
  }
  if (job_.shape.experts.number > 0) {
    set("expert_model_parallel_size", sizes.ep);
    set("expert_tensor_parallel_size", sizes.etp);
    set("moe_token_dispatcher_type", dispatcher_for(sizes));
  }
  if (candidate.overlap) {
    set("overlap_moe_expert_parallel_comm", true);
    set("delay_wgrad_compute", true);
  }
  if (recompute.method != Recompute::selective && !pinned_recompute_) {
    set("recompute_granularity", "full");
    set("recompute_method", recompute.method == Recompute::block ? "block" : "uniform");
    set("recompute_num_layers", recompute.layers);
  } else if (!recompute.modules.empty() && !pinned_recompute_) {
    set("recompute_granularity", "selective");
    set("recompute_modules", recompute.names());
  }
  settings.override_with(pinned_);
  return settings;
}

std::vector<std::string> Space::flags_of(const Candidate& candidate) const {
  const Arguments settings = settings_of(candidate);
  std::vector<std::string> flags;
  const megatron::Trainer& trainer = *base_.trainer;
  std::vector<std::string_view> names = searched_names();
  names.push_back(megatron::hybrid_pattern_name(settings));
  for (const std::string_view name : names) {
    if (!trainer.recompute_switch.empty() && (name == "recompute_method" || name == "recompute_num_layers"))
      continue;
    if (const auto value = effective_value(settings, name)) {
      flags.push_back(trainer.spelled(name, *value));
    } else if (const auto reset = resets_.find(name); reset != resets_.end()) {
      flags.push_back(trainer.spelled(name, reset->second));
    }
  }
  if (!trainer.recompute_switch.empty()) {
    flags.push_back(
        fmt::format("{}={}", trainer.recompute_switch, settings.text("recompute_granularity").has_value()));
  }
  for (const auto& [name, argument] : added_.all())
    flags.push_back(base_.trainer->spelled(name, argument.value));
  return flags;
}

Job Space::job_of(const Candidate& candidate) const {
  Arguments arguments = base_;
  arguments.override_with(settings_of(candidate));
  return megatron::job_of(arguments);
}

std::vector<Candidate> Space::candidates(const Sizes& sizes, Rejections& rejections) const {
  const Shape& shape = job_.shape;
  // Any layout of the right length serves to ask Megatron about the rest.
  Candidate start{.sizes = sizes,
                  .layout = fmt::format("Et*{}|*{}m*{}L", shape.layers, sizes.pp - 1, shape.mtp_layers)};
  const bool may_overlap = sizes.ep > 1 && shape.mtp_layers <= 1 && job_.precision.value == 2 &&
                           !job_.overlap.shared_experts && !whole_layers_ && !shape.hybrid &&
                           base_.trainer->overlaps_experts && !megatron::uses_fsdp(base_);
  std::vector<Candidate> found;
  for (const bool overlap : {false, true}) {
    if (overlap != pinned_.is_on("overlap_moe_expert_parallel_comm", overlap && may_overlap)) continue;
    start.overlap = overlap;
    const Job job = job_of(start);
    if (job.refusals.empty()) {
      Explorer(*this, start, job, rejections).explore(found);
    } else {
      ++rejections[Reason::refused];
      ++rejections.causes[job.refusals.front().message];
    }
  }
  return found;
}

std::string model_flags_of(const Arguments& arguments) {
  Arguments kept = without_searched(arguments);
  kept.set("max_position_embeddings", {arguments.text("seq_length").value_or("")});
  kept.erase("world_size");  // Megatron has no flag for it.
  std::vector<std::string> flags;
  for (const auto& [name, argument] : kept.all()) {
    // Nor has it one to leave a switch as it is.
    const megatron::KnownArgument* known = megatron::known_argument(name);
    const bool is_switch = known != nullptr && known->takes == megatron::Takes::nothing;
    if (known != nullptr ? !known->is_megatrons() : !argument.key.empty()) continue;
    if (argument.value == "None" || (is_switch && known->is_default(argument.value))) continue;
    flags.push_back(spelled(name, argument));
  }
  return fmt::to_string(fmt::join(flags, " "));
}

Arguments without_searched(Arguments arguments) {
  for (const std::string_view name : searched_names()) arguments.erase(name);
  if (const std::string_view name = megatron::hybrid_pattern_name(arguments); !name.empty()) {
    megatron::Argument pattern = arguments.all().find(name)->second;
    std::erase(pattern.value, '|');
    arguments.set(name, pattern);
  }
  return arguments;
}

std::vector<std::string> replaced_flags(const Arguments& arguments) {
  std::vector<std::string> flags;
  if (arguments.trainer->notation == megatron::Trainer::overrides) return flags;
  for (const std::string_view name : searched_names()) {
    const auto value = effective_value(arguments, name);
    if (!value || arguments.all().find(name)->second.line == 0) continue;
    flags.push_back(value == "false" ? spelled(name, {*value}) : arguments.label(name));
    if (value == "selective" && arguments.trainer->uses_parser && !arguments.names("recompute_modules")) {
      flags.back() += " (or --recompute-activations)";
    }
  }
  return flags;
}

}  // namespace pipevet::plan
