#include "schedules/families/catalog.h"

#include <fmt/core.h>

#include <algorithm>
#include <span>

#include "schedules/base/limits.h"
#include "schedules/base/text.h"
#include "schedules/families/torch/torch.h"
#include "schedules/layers/expand.h"
#include "schedules/layers/idle_model.h"
#include "schedules/layers/layout.h"
#include "schedules/layers/mesh.h"
#include "schedules/layers/replacement.h"
#include "schedules/lowering/lowering.h"

namespace pipevet {
namespace {

Request with_defaults(Request request) {
  if (request.vp != 0) return request;
  const auto layout = request.text("layout");
  request.vp = family_named(request.schedule).chunks;
  if (request.vp == 0) request.vp = request.pp > 1 ? 2 : 1;
  if (layout) request.vp = std::max<Id>(1, count(parse_layout(*layout)) / request.pp);
  return request;
}

void check_options(const Request& request, std::string_view owner, std::span<const std::string_view> own) {
  std::vector<std::string> known(own.begin(), own.end());
  known.insert(known.end(), model_options.begin(), model_options.end());
  for (const auto& [key, value] : request.options) {
    if (std::ranges::find(known, key) != known.end() ||
        std::ranges::find(model_flags, key) != model_flags.end()) {
      continue;
    }
    const std::string guess = did_you_mean(key, known);
    throw InvalidInput(fmt::format("{} has no option {}{}", owner, quote(key),
                                   guess.empty() ? "; it takes " + enumerate(known, "and") : guess));
  }
}

/// The request with its defaults, once it is known to be well formed.
Request validated(const Request& given) {
  check_options(given, given.schedule, family_named(given.schedule).options);
  if (given.pp == 0 || given.microbatches == 0) throw InvalidInput("pp and microbatches start at 1");
  Request request = with_defaults(given);
  limits::pipeline_ranks.check(request.pp);
  limits::check_pipeline(std::uint64_t{request.pp} * request.vp, request.microbatches);
  return request;
}

/// The request must have its defaults.
std::vector<Refusal> refusals_of(const Request& request) {
  std::vector<Refusal> refusals = model_refusals(request, request.pp, request.pp * request.vp);
  const Family& family = family_named(request.schedule);
  if (refusals.empty() && family.refusals != nullptr) refusals = family.refusals(request);
  if (refusals.empty() && family.chunks != 0 && request.vp != family.chunks) {
    refusals.push_back({fmt::format("{} has {} for each rank, not {}", family.name,
                                    plural(family.chunks, "stage"), request.vp),
                        {{"vp", std::to_string(family.chunks)}}});
  }
  return refusals;
}

bool is_binding(const Refusal& refusal) { return refusal.effect != Refusal::advisory; }

/// The flags of `remedy`, and of whatever else must change with it before nothing is refused.
/// Empty if the further changes would undo one another.
std::string complete(const Edit& remedy, const Spelling& spelling, const RefusalsAfter& refusals_after) {
  std::vector<Edit> edits;
  std::string flags;
  for (Edit edit = remedy; std::ranges::count(edits, edit.key, &Edit::key) == 0 && !spelling(edit).empty();) {
    edits.push_back(edit);
    flags += (flags.empty() ? "" : " ") + spelling(edit);
    const std::vector<Refusal> left = refusals_after(edits);
    const auto next = std::ranges::find_if(left, is_binding);
    if (next == left.end()) return flags;
    if (next->remedies.empty()) break;
    edit = next->remedies.front();
  }
  return {};
}

BuiltProgram generate(const Family& family, const Request& request, Lowering lowering) {
  if (family.program != nullptr && lowering != Lowering::ideal) return {.program = family.program(request)};
  return lower(order_of(request), lowering, torch::lowering_options(request, request.pp));
}

void apply_releases(BuiltProgram& schedule, const Request& request) {
  if (schedule.program) schedule.program->releases = request.releases.or_else(schedule.program->releases);
  std::ranges::move(torch::missing_options(request), std::back_inserter(schedule.findings));
}

/// Adds to the refusals of one of Megatron's schedules the releases that would have run it, if none is known.
void name_accepting_releases(Request request, std::vector<Finding>& refusals) {
  const auto accepts = [&](const MegatronRelease& release) {
    request.releases.megatron = &release;
    return std::ranges::none_of(refusals_of(request), is_binding);
  };
  const auto error = std::ranges::find(refusals, Severity::error, &Finding::severity);
  if (error == refusals.end() || request.releases.megatron != nullptr ||
      std::ranges::none_of(megatron_releases(), accepts))
    return;
  error->details.push_back(fmt::format("The schedule itself is sound under {}; --megatron chooses a release.",
                                       megatron_releases_where(accepts)));
}

/// `tied` is the default for the embedding.
void expand(BuiltProgram& schedule, const Request& request, bool tied, IdleOptions& idle) {
  if (!schedule.program || !schedule.lowering_error.empty()) return;
  const Program& program = *schedule.program;
  idle.when(program.ideal || !program.from_cells, torch::options,
            "in a program that PyTorch's lowering does not make");
  if (has_model(request)) {
    const Model model = model_of(request, program.stages, tied);
    find_idle_model_options(program, &model, idle);
    replace_program(schedule, expand_layers(program, model));
  } else {
    find_idle_model_options(program, nullptr, idle);
  }
  if (request.flag("expand").value_or(false) && program.folded) replace_program(schedule, unfold(program));
}

}  // namespace

Finding explain(const Refusal& refusal, const Spelling& spelling, const RefusalsAfter& refusals_after) {
  std::vector<std::string> choices;
  for (const Edit& remedy : refusal.remedies) {
    if (const std::string flags = complete(remedy, spelling, refusals_after); !flags.empty()) {
      choices.push_back("`" + flags + "`");
    }
  }
  return {.rule = Rule::config,
          .severity = is_binding(refusal) ? Severity::error : Severity::warning,
          .message = refusal.reason,
          .hint = choices.empty() ? "" : "it works with " + enumerate(choices, "or")};
}

bool is_refused(const Request& request) {
  return std::ranges::any_of(refusals_of(validated(request)), is_binding);
}

BuiltProgram build_schedule(const Request& request, Lowering lowering) {
  const Family& family = family_named(request.schedule);
  const Request full = validated(request);
  const std::vector<Refusal> refusals = refusals_of(full);

  BuiltProgram schedule;
  if (std::ranges::find(refusals, Refusal::unbuildable, &Refusal::effect) == refusals.end()) {
    schedule = generate(family, full, lowering);
    apply_releases(schedule, full);
    IdleOptions idle(full);
    if (family.find_idle_options != nullptr) family.find_idle_options(lowering == Lowering::ideal, idle);
    expand(schedule, full, family.ties_embedding(), idle);
    // An option that is refused has had its effect.
    if (refusals.empty()) std::ranges::copy(idle.warnings(), std::back_inserter(schedule.findings));
  }
  if (schedule.program) schedule.program->source = full.provenance();
  const auto refusals_after = [&](std::span<const Edit> edits) {
    Request edited = request;
    for (const Edit& edit : edits) edited.set(edit.key, edit.value);
    return refusals_of(with_defaults(edited));
  };
  std::vector<Finding> explained;
  explained.reserve(refusals.size());
  for (const Refusal& refusal : refusals) explained.push_back(explain(refusal, &Edit::flag, refusals_after));
  if (family.is_megatrons()) name_accepting_releases(full, explained);
  std::ranges::move(explained, std::back_inserter(schedule.findings));
  return schedule;
}

BuiltProgram build_shortened(const Request& request, Lowering lowering) {
  if (!refusals_of(validated(request)).empty()) return build_schedule(request, lowering);
  return shortened(request.microbatches, period_of(request), [request, lowering](Id microbatches) {
    Request fewer = request;
    fewer.microbatches = microbatches;
    return build_schedule(fewer, lowering);
  });
}

std::optional<Period> period_of(const Request& request) {
  const Family& family = family_named(request.schedule);
  return family.period == nullptr ? std::nullopt : family.period(validated(request));
}

Order order_of(const Request& request) {
  const Family& family = family_named(request.schedule);
  return family.order != nullptr ? family.order(validated(request))
                                 : passes_of(family.program(validated(request)));
}

BuiltProgram with_model(BuiltProgram schedule, const Request& request) {
  check_options(request, "a file", file_options());
  apply_releases(schedule, request);
  if (!schedule.program) return schedule;
  const Program& program = *schedule.program;
  if (has_model(request) && (program.has_layers() || program.width > 1 || program.stages == 0)) {
    throw InvalidInput("only a pipeline of whole passes, with no mesh, can be given layers and a mesh",
                       program.file);
  }
  const std::vector<Refusal> refusals = model_refusals(request, count(program.ranks), program.stages);
  for (const Refusal& refusal : refusals) schedule.findings.push_back({.message = refusal.reason});
  if (refusals.empty()) {
    IdleOptions idle(request);
    expand(schedule, request, false, idle);
    std::ranges::copy(idle.warnings(), std::back_inserter(schedule.findings));
  } else {
    schedule.program.reset();
  }
  return schedule;
}

}  // namespace pipevet
