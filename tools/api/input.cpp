#include "tools/api/input.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "schedules/base/text.h"
#include "schedules/families/catalog.h"
#include "schedules/families/torch/torch.h"
#include "schedules/formats/formats.h"
#include "schedules/layers/mesh.h"
#include "sim/tensor/stages.h"
#include "tools/api/job.h"

namespace pipevet::app {
namespace {

using Settings = std::map<std::string, std::string, std::less<>>;

/// The request's typed sizes, each with the key that a setting would give it by.
template <class MaybeConstRequest>
auto sizes_in(MaybeConstRequest& request) {
  auto& model = request.model;
  return std::to_array<std::pair<std::string_view, decltype(&request.pp)>>(
      {{"pp", &request.pp},
       {"vp", &request.vp},
       {"microbatches", &request.microbatches},
       {"layers", &model.layers},
       {"tp", &model.tp},
       {"cp", &model.cp},
       {"ep", &model.ep},
       {"dp", &model.dp}});
}

/// The sizes, the model and the settings of a request, each under its canonical key with its last value.
Settings merged_settings(const InputRequest& request, std::vector<Finding>& warnings) {
  const ModelOptions& model = request.model;
  Settings merged;
  for (const auto& [key, size] : sizes_in(request)) {
    if (*size) merged.emplace(key, std::to_string(size->value_or(0)));
  }
  if (request.schedule) merged["schedule"] = *request.schedule;
  if (model.layout) merged["layout"] = *model.layout;
  for (const auto& [key, value] : request.settings) {
    auto& [name, kept] = *merged.try_emplace(std::string(Request::canonical(key)), value).first;
    if (kept == value) continue;
    warnings.push_back(ignored(fmt::format("the value {} of {}", quote(kept), name),
                               fmt::format("--set {}={} overrides it", key, value)));
    kept = value;
  }
  return merged;
}

/// Every setting but `scale_grads` is a size of the blocks.
tensor::Setting block_setting(const Settings& settings) {
  const std::string scale_grads = "scale_grads";
  tensor::Setting setting{.scale_grads = Request{.options = settings}.flag(scale_grads).value_or(true)};
  for (const auto& [name, value] : settings) {
    if (name == scale_grads) continue;
    const Id size = parse_number<Id>(value).value_or(0);
    if (size == 0)
      throw InvalidInput(fmt::format("{} takes a whole number from 1 up, not {}", name, quote(value)));
    setting.sizes[name] = size;
  }
  return setting;
}

/// Moves the mesh, and the settings that are for the blocks, into a request of their own.
InputRequest take_block_options(InputRequest& request, const std::vector<tensor::Block>& blocks) {
  InputRequest taken;
  for (const auto axis : {&ModelOptions::tp, &ModelOptions::cp, &ModelOptions::ep, &ModelOptions::dp}) {
    std::swap(taken.model.*axis, request.model.*axis);
  }
  for (Setting& setting : std::exchange(request.settings, {})) {
    const std::string_view name = Request::canonical(setting.first);
    const auto declares = [&](const tensor::Block& block) { return tensor::declares(block, name); };
    const bool for_blocks = name == "scale_grads" || name == "tp" || name == "cp" || name == "ep" ||
                            name == "dp" ||
                            (name != tensor::microbatch_axis && std::ranges::any_of(blocks, declares));
    (for_blocks ? taken : request).settings.push_back(std::move(setting));
  }
  return taken;
}

void require_sizes(const InputRequest& request) {
  if (request.schedule && request.pp && request.microbatches) return;
  throw InvalidInput(fmt::format(
      "give a file, Megatron's flags after --, or --schedule NAME --pp P --microbatches M, where NAME is {}",
      enumerate(schedule_names(), "or")));
}

BuiltProgram build(const InputRequest& request, Source source, std::vector<Finding>& warnings) {
  const Request options = family_request(request, warnings);
  const Lowering lowering = request.lowering.value_or(Lowering::torch);
  // What a block proves depends on the number of microbatches.
  if (!request.file && request.shortens() && request.model.blocks.empty())
    return build_shortened(options, lowering);
  if (!request.file) return build_schedule(options, lowering);
  const auto torch_options = [&](Id ranks) { return torch::lowering_options(options, ranks); };
  return with_model(read_schedule(std::move(source), lowering, torch_options), options);
}

void load_lone_block(Input& input, const Source& source, std::vector<Finding>& warnings) {
  const tensor::Block block = tensor::parse_block(source.text, source.file);
  tensor::Proof proof = tensor::check_block(block, block_setting(merged_settings(input.request, warnings)));
  input.built.findings = std::move(proof.findings);
  input.blocks = {std::move(proof.coverage)};
}

void load_with_blocks(Input& input, Source source, Files& files, std::vector<Finding>& warnings) {
  InputRequest request = input.request;
  std::vector<tensor::Block> blocks;
  for (const std::string& path : request.model.blocks) {
    const Source block = files.read(path);
    blocks.push_back(tensor::parse_block(block.text, block.file));
  }
  const tensor::Setting setting =
      block_setting(merged_settings(take_block_options(request, blocks), warnings));
  // The mesh comes with the blocks, so it can be written out only after them.
  const bool expand = std::exchange(request.model.expand, false);
  input.built = build(request, std::move(source), warnings);
  input.blocks = tensor::attach_blocks(input.built, blocks, setting);
  std::optional<Program>& program = input.built.program;
  if (!expand || !program) return;
  if (program->folded) {
    program = unfold(*program);
  } else {
    warnings.push_back(ignored("--expand", "the blocks have no mesh to write out"));
  }
}

}  // namespace

Source source_of(const InputRequest& request, Files& files) {
  return request.file ? files.read(*request.file) : Source();
}

Input load(const InputRequest& request, Files& files) {
  return load(request, source_of(request, files), files);
}

Input load(const InputRequest& request, Source source, Files& files) {
  const InputKind kind = kind_of(request, source);
  if (kind == InputKind::traces) {
    throw InvalidInput("this is a trace, which `pipevet compare` reads", source.file);
  }
  if (is_job(kind)) return JobSource(request, std::move(source), files).input();

  Input input{request, kind};
  std::vector<Finding> warnings = check_options(request, kind);
  if (kind == InputKind::block) {
    load_lone_block(input, source, warnings);
  } else if (request.model.blocks.empty()) {
    input.built = build(request, std::move(source), warnings);
  } else {
    load_with_blocks(input, std::move(source), files, warnings);
  }
  std::ranges::move(warnings, std::back_inserter(input.built.findings));
  return input;
}

void require_schedule(const Input& input) {
  if (input.kind != InputKind::block) return;
  throw InvalidInput("a block has no schedule of its own; name one, and give this as --block",
                     input.blocks.front().file);
}

void override_setting(InputRequest& request, const Setting& setting) {
  const std::string_view name = Request::canonical(setting.first);
  std::erase_if(request.settings, [&](const Setting& old) { return Request::canonical(old.first) == name; });
  if (name == "layout") request.model.layout.reset();
  for (const auto& [key, size] : sizes_in(request)) {
    if (key == name) *size = parse_number<Id>(setting.second);
  }
  request.settings.push_back(setting);
}

Request family_request(const InputRequest& request, std::vector<Finding>& warnings) {
  if (!request.file) require_sizes(request);
  Request options;
  if (request.model.expand) options.set("expand", "true");
  for (const auto& [key, value] : merged_settings(request, warnings)) {
    if (request.file && (key == "schedule" || key == "pp" || key == "vp" || key == "microbatches")) {
      throw InvalidInput(
          fmt::format("{} is for a built-in schedule; a file has its own schedule and sizes", key),
          display_name(*request.file));
    }
    options.set(key, value);
  }
  options.releases = request.releases;
  if (request.file) {
    options.releases.megatron = nullptr;
  } else if (options.releases.megatron != nullptr && !family_named(options.schedule).is_megatrons()) {
    options.releases.megatron = nullptr;
    warnings.push_back(ignored("--megatron", options.schedule + " is not one of Megatron's schedules"));
  }
  return options;
}

}  // namespace pipevet::app
