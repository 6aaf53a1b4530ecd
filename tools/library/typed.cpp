// The installed calls that take a typed request.

#include <fmt/core.h>

#include "tools/library/translation.h"

namespace pipevet::api {
namespace {

app::CheckRequest loaded(const Request& request) {
  const Model& model = request.model;
  const Job& job = request.job;
  app::InputRequest input{.model = {.layers = model.layers,
                                    .tp = model.tp,
                                    .cp = model.cp,
                                    .ep = model.ep,
                                    .dp = model.dp,
                                    .blocks = model.blocks},
                          .settings = {request.settings.begin(), request.settings.end()},
                          .job = {.gpu = job.gpu,
                                  .gpus = job.gpus,
                                  .global_batch = job.global_batch,
                                  .seq = job.seq,
                                  .env = job.env,
                                  .megatron_flags = job.megatron_flags,
                                  .words = job.words,
                                  .model = job.model,
                                  .lengths = job.lengths,
                                  .calibrations = job.calibrate}};
  if (request.torch) input.releases.torch = &torch_release_named(*request.torch);
  if (request.megatron) input.releases.megatron = &megatron_release_named(*request.megatron);
  Files files;
  if (const auto* built_in = std::get_if<BuiltIn>(&request.input)) {
    input.schedule = built_in->name;
    input.pp = built_in->pp;
    input.vp = built_in->vp;
    input.microbatches = built_in->microbatches;
  } else {
    const auto& [path, text] = std::get<File>(request.input);
    input.file = library::file_path(path);
    if (text) files = Files(Files::Contents{{*input.file, *text}});
  }
  app::CheckOptions checks{.assertions = request.assertions};
  if (request.runtime) checks.runtime = parse_runtime(*request.runtime);
  return {std::make_shared<app::Input>(app::load(input, files)), std::move(checks)};
}

}  // namespace

Report check(const Request& request) {
  return library::with_public_errors([&] { return library::public_report(app::check(loaded(request))); });
}

Simulation simulate(const Request& request, const std::map<std::string, double>& costs) {
  return library::with_public_errors([&] {
    app::CheckRequest timed = loaded(request);
    for (const auto& [name, time] : costs)
      timed.costs = fmt::format("{}{}={},", timed.costs.value_or(""), name, time);
    return library::public_simulation(app::simulate(timed));
  });
}

}  // namespace pipevet::api
