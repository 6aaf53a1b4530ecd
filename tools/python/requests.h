#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "schedules/base/text.h"
#include "schedules/formats/detect.h"
#include "tools/api/search.h"

/// Fills the requests of tools/api from the dataclasses of pipevet/_requests.py, field by field.
namespace pipevet::python {

template <class Value>
void take(nanobind::handle object, const char* field, Value& target) {
  target = nanobind::cast<Value>(object.attr(field));
}

/// Takes a field that is None or a name, which `parse` turns into its value.
template <class Target, class Parse>
void take_named(nanobind::handle object, const char* field, Target& target, Parse parse) {
  if (const auto name = nanobind::cast<std::optional<std::string>>(object.attr(field))) target = parse(*name);
}

inline Lowering lowering_named(const std::string& name) {
  if (name == "torch" || name == "ideal") return name == "ideal" ? Lowering::ideal : Lowering::torch;
  throw InvalidInput("there is no lowering " + quote(name) + choose_from(name, {"torch", "ideal"}));
}

inline Placement placement_named(const std::string& name) {
  if (name == "looped" || name == "v") return name == "v" ? Placement::v : Placement::looped;
  throw InvalidInput("there is no placement " + quote(name) + choose_from(name, {"looped", "v"}));
}

inline const TorchRelease* torch_named(const std::string& name) { return &torch_release_named(name); }
inline const MegatronRelease* megatron_named(const std::string& name) {
  return &megatron_release_named(name);
}

inline app::InputRequest input_request(nanobind::handle object) {
  app::InputRequest request;
  take(object, "file", request.file);
  take_named(object, "format", request.format, format_named);
  take(object, "schedule", request.schedule);
  take(object, "pp", request.pp);
  take(object, "vp", request.vp);
  take(object, "microbatches", request.microbatches);
  take(object, "layers", request.model.layers);
  take(object, "layout", request.model.layout);
  take(object, "tp", request.model.tp);
  take(object, "cp", request.model.cp);
  take(object, "ep", request.model.ep);
  take(object, "dp", request.model.dp);
  take(object, "expand", request.model.expand);
  take(object, "block", request.model.blocks);
  take(object, "settings", request.settings);
  take_named(object, "lowering", request.lowering, lowering_named);
  take(object, "gpu", request.job.gpu);
  take(object, "gpus", request.job.gpus);
  take(object, "global_batch", request.job.global_batch);
  take(object, "seq", request.job.seq);
  take(object, "env", request.job.env);
  take(object, "launch", request.job.launch);
  take(object, "words", request.job.words);
  take(object, "model", request.job.model);
  take(object, "lengths", request.job.lengths);
  take(object, "calibrate", request.job.calibrations);
  take(object, "flags", request.job.megatron_flags);
  take_named(object, "torch", request.releases.torch, torch_named);
  take_named(object, "megatron", request.releases.megatron, megatron_named);
  return request;
}

inline app::CheckOptions check_options(nanobind::handle object) {
  app::CheckOptions options;
  take_named(object, "runtime", options.runtime, parse_runtime);
  take(object, "assertions", options.assertions);
  return options;
}

/// The request has no costs yet.
inline app::SearchRequest search_request(nanobind::handle object) {
  app::SearchRequest request{.checks = check_options(object.attr("checks"))};
  take(object, "pp", request.pp);
  take(object, "vp", request.vp);
  take(object, "microbatches", request.microbatches);
  take_named(object, "lowering", request.lowering, lowering_named);
  take_named(object, "torch", request.torch, torch_named);
  request.options.max_activations =
      nanobind::cast<std::optional<Id>>(object.attr("max_activations")).value_or(none);
  take_named(object, "placement", request.options.placement, placement_named);
  take(object, "effort", request.options.effort);
  take(object, "seed", request.options.seed);
  return request;
}

}  // namespace pipevet::python
