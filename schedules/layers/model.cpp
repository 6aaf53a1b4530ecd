#include "schedules/layers/model.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "schedules/base/limits.h"
#include "schedules/base/text.h"
#include "schedules/layers/layout.h"

namespace pipevet {
namespace {

bool is_on(const Request& request, std::string_view key) { return request.flag(key).value_or(false); }

Id axis(const Request& request, std::string_view key, Id fallback = 1) {
  const Id size = request.number(key).value_or(fallback);
  if (size == 0) throw InvalidInput(fmt::format("{} starts at 1", key));
  limits::ranks.check(size);
  return size;
}

/// Unless it is given, data parallelism is the least that makes room for the experts.
Mesh mesh_of(const Request& request) {
  Mesh mesh{.tp = axis(request, "tp"), .cp = axis(request, "cp"), .ep = axis(request, "ep")};
  mesh.etp = has_experts(request) ? axis(request, "expert_tensor_parallel_size", mesh.tp) : 1;
  const std::uint64_t dense = std::uint64_t{mesh.tp} * mesh.cp;
  const std::uint64_t experts = std::uint64_t{mesh.etp} * mesh.ep;
  limits::ranks.check(std::max(dense, experts));
  mesh.dp = axis(request, "dp", static_cast<Id>(experts / std::gcd(dense, experts)));
  limits::ranks.check(dense * mesh.dp);
  return mesh;
}

/// Earlier stages take what does not divide. With no count, each stage has one layer.
Layout even_layout(const Request& request, Id stages) {
  const Id mtp = request.number("mtp_num_layers").value_or(0);
  const auto layers = request.number("layers");
  limits::layers.check(std::uint64_t{layers.value_or(stages)} + mtp);
  std::string slots(layers.value_or(stages), 't');
  if (layers && is_on(request, "account_for_embedding_in_pipeline_split")) slots.insert(0, " ");
  if (layers && is_on(request, "account_for_loss_in_pipeline_split")) slots += ' ';

  Layout layout;
  std::string_view left = slots;
  for (Id stages_left = stages; stages_left > 0; --stages_left) {
    const std::size_t share = (left.size() + stages_left - 1) / stages_left;
    layout.emplace_back(trim(left.substr(0, share)));
    left.remove_prefix(share);
  }
  layout.front().insert(0, "E");
  layout.back() += std::string(mtp, 'm') + "L";
  return layout;
}

Layout layout_of(const Request& request, Id stages) {
  const auto text = request.text("layout");
  return text ? parse_layout(*text) : even_layout(request, stages);
}

std::vector<bool> expert_layers(const Request& request, Id layers) {
  if (!has_experts(request)) return std::vector<bool>(layers);
  return parse_moe_layers(request.text("moe_layer_freq").value_or("1"), layers);
}

/// Reads every option, so that a malformed one is refused even where it has no effect.
void check_values(const Request& request) {
  for (const std::string_view key : model_options) {
    if (key == "moe_layer_freq") {
      expert_layers(request, 0);
    } else if (key == "mtp_num_layers" || key == "expert_tensor_parallel_size") {
      request.number(key);
    } else {
      request.flag(key);
    }
  }
}

void check_layout(const Request& request, const Layout& layout, Id ranks, Id stages,
                  std::vector<Refusal>& out) {
  const auto check_count = [&](const char* key, char letter, std::string_view noun) {
    const Id found = count_of(layout, letter);
    const Id stated = request.number(key).value_or(found);
    if (stated == found) return;
    out.push_back({fmt::format("the layout has {}, not {}", plural(found, noun), stated)});
    if (found > 0 || letter == 'm') out.back().remedies.push_back({key, std::to_string(found)});
  };
  limits::layers.check(count_of(layout, 't') + count_of(layout, 'm'));
  if (const std::string fault = layout_fault(layout, ranks); !fault.empty()) {
    out.push_back({"Megatron refuses this layout: " + fault});
  } else if (layout.size() != stages) {
    out.push_back(
        {fmt::format("the layout has {}, and the schedule {}", plural(layout.size(), "stage"), stages),
         {{"vp", std::to_string(layout.size() / ranks)}}});
  }
  check_count("layers", 't', "decoder layer");
  check_count("mtp_num_layers", 'm', "MTP layer");
}

}  // namespace

bool has_model(const Request& request) {
  const auto axes = {"tp", "cp", "ep", "dp"};
  return request.text("layers") || request.text("layout") ||
         std::ranges::any_of(axes, [&](const char* key) { return axis(request, key) > 1; });
}

bool has_experts(const Request& request) { return axis(request, "ep") > 1 || request.text("moe_layer_freq"); }

Id extra_slots(const Request& request) {
  return (is_on(request, "account_for_embedding_in_pipeline_split") ? 1 : 0) +
         (is_on(request, "account_for_loss_in_pipeline_split") ? 1 : 0);
}

std::vector<Refusal> model_refusals(const Request& request, Id ranks, Id stages) {
  std::vector<Refusal> out;
  check_values(request);
  if (!has_model(request)) return out;
  const Mesh mesh = mesh_of(request);
  limits::ranks.check(std::uint64_t{mesh.width()} * ranks);
  if (const Id experts = mesh.etp * mesh.ep; mesh.width() % experts != 0) {
    const Id step = experts / std::gcd(mesh.tp * mesh.cp, experts);
    out.push_back(
        {fmt::format("the experts need a multiple of ep x expert tp = {} ranks for each pipeline rank, "
                     "and tp x cp x dp is {}",
                     experts, mesh.width()),
         {{"dp", std::to_string(((mesh.dp / step) + 1) * step)}}});
  }
  const Layout layout = layout_of(request, stages);
  if (request.text("layout")) check_layout(request, layout, ranks, stages, out);
  const Id decoders = count_of(layout, 't');
  if (const std::size_t listed = expert_layers(request, decoders).size(); listed != decoders) {
    out.push_back(
        {fmt::format("moe_layer_freq lists {}, and the model has {}", plural(listed, "layer"), decoders)});
  }
  const std::uint64_t layers = std::uint64_t{decoders} + count_of(layout, 'm') + stages;
  limits::steps.check(most_steps_of_a_layer * layers * request.microbatches *
                      (is_on(request, "forward_only") ? 1 : 2));
  return out;
}

std::vector<Stage> stages_in(const Layout& layout, const std::vector<LayerSpec>& specs, LayerSpec mtp) {
  std::vector<Stage> stages;
  stages.reserve(layout.size());
  std::uint16_t index = 0;
  for (const std::string& letters : layout) {
    Stage& stage = stages.emplace_back(letters.starts_with('E'), letters.ends_with('L'));
    for (const char letter : letters) {
      if (letter != 't' && letter != 'm') continue;
      stage.layers.push_back({index, index < specs.size() ? specs[index] : mtp, letter == 'm'});
      ++index;
    }
  }
  return stages;
}

Model model_of(const Request& request, Id stages, bool tied) {
  const Layout layout = layout_of(request, stages);
  std::vector<LayerSpec> specs;
  for (const bool experts : expert_layers(request, count_of(layout, 't'))) {
    specs.push_back({.mlp = experts ? Mlp::experts : Mlp::dense});
  }
  // An MTP layer is built like the last decoder layer.
  Model model{.stages = stages_in(layout, specs, specs.empty() ? LayerSpec() : specs.back()),
              .mesh = mesh_of(request),
              .two_streams =
                  request.flag("overlap_moe_expert_parallel_comm").value_or(request.schedule == "combined") &&
                  !is_on(request, "forward_only"),
              .delay_wgrad = is_on(request, "delay_wgrad_compute"),
              .early_release = is_on(request, "ep_overlap_early_attn_memory_release"),
              .tied_embedding = !request.flag("untie_embeddings_and_output_weights").value_or(!tied),
              .distributed_optimizer = is_on(request, "use_distributed_optimizer"),
              .per_token_loss = is_on(request, "calculate_per_token_loss"),
              .optimizer_step = is_on(request, "optimizer_step"),
              .gathers_early = is_on(request, "overlap_param_gather")};
  model.sequence_parallel =
      request.flag("sequence_parallel").value_or(has_experts(request)) && model.mesh.tp > 1;
  return model;
}

}  // namespace pipevet
