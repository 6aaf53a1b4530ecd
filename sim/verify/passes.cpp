// Every stage runs every microbatch once, forward before backward.

#include <fmt/core.h>

#include "sim/describe.h"
#include "sim/verify/rules.h"

namespace pipevet {
namespace {

/// The first pass that a stage lacks for a microbatch, if any.
std::optional<Op> lacking(const Program& program, const PassIndex::Entry& entry) {
  if (entry.forward == none) return Op::F;
  if (program.forward_only) return std::nullopt;
  if (entry.backward == none) return entry.weight == none ? Op::B : Op::I;
  if (program.passes[entry.backward].kind == Op::I && entry.weight == none) return Op::W;
  return std::nullopt;
}

std::string_view in_words(Op kind) {
  switch (kind) {
    case Op::F: return "forward";
    case Op::I: return "input gradient";
    case Op::W: return "weight gradient";
    default: return "backward";
  }
}

/// One finding for each run of microbatches that lack the same pass.
void check_missing(const Analysis& analysis, Id stage, Id replica, Findings& findings) {
  const Program& program = analysis.program;
  const auto lacks = [&](Id mb) { return lacking(program, analysis.passes.at(stage, mb, replica)); };
  for (Id mb = 0; mb < program.microbatches; ++mb) {
    const auto kind = lacks(mb);
    if (!kind) continue;
    const Id first = mb;
    while (mb + 1 < program.microbatches && lacks(mb + 1) == kind) ++mb;
    // Point at what there is of this microbatch.
    const PassIndex::Entry& entry = analysis.passes.at(stage, first, replica);
    const Id present = entry.backward != none ? entry.backward : std::min(entry.forward, entry.weight);
    findings.error_if(
        program.is_sure(none), Rule::missing_pass, program,
        present == none ? none : program.passes[present].step, [&](Finding& f) {
          const std::string which = first == mb ? fmt::format("microbatch {}", mb)
                                                : fmt::format("microbatches {} to {}", first, mb);
          f.message = fmt::format("stage {} never runs the {} of {}", stage, in_words(*kind), which);
          if (program.replicas() > 1) f.message += fmt::format(" in replica {}", replica);
          f.hint = fmt::format("add {}{}", describe::pass({*kind, stage, first}),
                               first == mb ? "" : " and the rest");
        });
  }
}

void check_repeat(const Analysis& analysis, Id id, Findings& findings) {
  const Program& program = analysis.program;
  const Pass& pass = program.passes[id];
  const PassIndex::Entry& entry = analysis.passes.at(pass);
  const bool inside_b =
      pass.kind == Op::W && entry.backward != none && program.passes[entry.backward].kind == Op::B;
  const Id first = inside_b ? entry.backward : entry.first(pass.kind);
  if (first == id) return;
  findings.error(Rule::duplicate_pass, program, pass.step, [&](Finding& f) {
    const Id other = program.passes[first].step;
    f.message =
        fmt::format("stage {} runs the {} of microbatch {} twice", pass.stage, in_words(pass.kind), pass.mb);
    f.details = {fmt::format("rank {}: {}", program.rank_of(other), describe::cite(analysis, other)),
                 fmt::format("rank {}: {}", f.rank, describe::cite(analysis, pass.step))};
    f.hint = inside_b ? "B includes the weight gradient; I is the backward without it" : "remove one of them";
  });
}

void check_header(const Analysis& analysis, Id rank, const Pass& pass, Findings& findings) {
  const Program& program = analysis.program;
  if (program.forward_only && pass.kind != Op::F) {
    findings.error(Rule::config, program, pass.step, [&](Finding& f) {
      f.message = fmt::format("the program is forward-only, but runs {}", describe::pass(pass));
    });
  }
  const Id home = program.placement.empty() ? none : program.placement[pass.stage];
  if (pass.kind == Op::F && home != none && home != rank - pass.replica) {
    findings.error(Rule::config, program, pass.step, [&](Finding& f) {
      f.message = fmt::format("`placement` puts stage {} on rank {}, but rank {} runs {}", pass.stage, home,
                              rank, describe::pass(pass));
    });
  }
}

void report_order(const RankView& view, Id id, Id before, Findings& findings) {
  const Program& program = view.analysis.program;
  const Pass& pass = program.passes[id];
  const Pass& needed = program.passes[before];
  findings.error(Rule::pass_order, program, pass.step, [&](Finding& f) {
    const std::string later = describe::pass(pass);
    const std::string earlier = describe::pass(needed);
    const std::string cited = fmt::format("{} ({})", earlier, describe::where(program, needed.step));
    const Id home = program.rank_of(needed.step);
    f.hint = fmt::format("run {} after {}", later, earlier);
    if (home != view.rank) {
      f.message = fmt::format("rank {} runs {}, but {} left its activations on rank {}", view.rank, later,
                              cited, home);
      f.hint += fmt::format(", on rank {}", home);
    } else if (program.partner_of(id) == before) {
      f.message = fmt::format("{} is overlapped with its own forward", later);
    } else if (needed.step > pass.step) {
      f.message = fmt::format("{} comes before {}", later, cited);
    } else {
      f.message = fmt::format("{} may start before {} ends on another stream", later, cited);
      f.hint = fmt::format("record an event after {}, and wait for it before {}", earlier, later);
    }
  });
}

}  // namespace

void check_pass_counts(const Analysis& analysis, Findings& findings) {
  const Program& program = analysis.program;
  Id rank = 0;
  for (const Id id : ids(count(program.passes))) {
    while (program.passes[id].step >= *program.ranks[rank].steps.end()) ++rank;
    check_repeat(analysis, id, findings);
    check_header(analysis, rank, program.passes[id], findings);
  }
  for (const Id replica : ids(program.replicas())) {
    for (const Id stage : ids(program.stages)) check_missing(analysis, stage, replica, findings);
  }
}

void check_pass_order(const RankView& view, Findings& findings) {
  const Program& program = view.analysis.program;
  for (const Id step : view.steps()) {
    const Id id = program.backward_of(step);
    if (id == none) continue;
    const Pass& pass = program.passes[id];
    const PassIndex::Entry& entry = view.analysis.passes.at(pass);
    const Id before = pass.kind == Op::W ? entry.backward : entry.forward;
    if (before == none || entry.first(pass.kind) != id) continue;  // Missing or repeated, and reported so.
    const Id last = program.last_step(before);
    if (last < *view.steps().begin() || !view.order.ends_before(last, program.first_step(id))) {
      report_order(view, id, before, findings);
    }
  }
}

}  // namespace pipevet
