// The members of a communicator make the same calls in the same order.

#include <fmt/core.h>

#include <algorithm>

#include "schedules/text.h"
#include "sim/describe.h"
#include "sim/verify/rules.h"
#include "sim/verify/tensor_types.h"

namespace pipevet {
namespace {

struct Conflict {
  Id first;  ///< The steps of two calls.
  Id second;
  std::string_view what;
};

const TensorType& type_of(const Program& program, const Collective& call) {
  static const TensorType unstated;
  return call.tensor == none ? unstated : program.tensors[call.tensor];
}

/// Compares each call that states a property with the first that does.
template <class States, class Agree>
std::optional<Conflict> compare(const Program& program, const Meeting& meeting, std::string_view what,
                                States states, Agree agree) {
  Id first = none;
  for (const Id step : meeting.steps) {
    if (!states(program.collective_of(step))) continue;
    if (first == none) first = step;
    if (!agree(program.collective_of(first), program.collective_of(step))) return Conflict{first, step, what};
  }
  return std::nullopt;
}

std::optional<Conflict> find_conflict(const Program& program, const Meeting& meeting) {
  using Call = const Collective&;
  const auto type = [&](Call call) -> const TensorType& { return type_of(program, call); };
  std::optional<Conflict> conflict;
  const auto check = [&](std::string_view what, auto states, auto agree) {
    if (!conflict) conflict = compare(program, meeting, what, states, agree);
  };
  check("kind", [](Call) { return true; }, [](Call a, Call b) { return a.kind == b.kind; });
  check(
      "origin", [](Call a) { return !a.origin.empty(); },
      [](Call a, Call b) { return a.origin == b.origin; });
  check(
      "size", [&](Call a) { return type(a).shape.has_value(); },
      [&](Call a, Call b) { return elements(type(a)) == elements(type(b)); });
  check(
      "dtype", [&](Call a) { return !type(a).dtype.empty(); },
      [&](Call a, Call b) { return dtypes_agree(type(a), type(b)); });
  check("root", [](Call a) { return a.root != none; }, [](Call a, Call b) { return a.root == b.root; });
  return conflict;
}

std::string describe_call(const Analysis& analysis, Id step) {
  const Program& program = analysis.program;
  const Collective& call = program.collective_of(step);
  std::string text = fmt::format("rank {}: {}", program.rank_of(step), describe::cite(analysis, step));
  if (call.tensor != none) text += ", " + to_string(type_of(program, call));
  if (call.root != none) text += fmt::format(", root {}", call.root);
  if (!call.origin.empty()) text += ", from " + call.origin;
  return text;
}

/// Returns whether the meeting is sound.
bool check_meeting(const Analysis& analysis, const Meeting& meeting, Findings& findings) {
  const Program& program = analysis.program;
  const std::string& comm = program.comms[meeting.comm].name;
  if (const auto conflict = find_conflict(program, meeting)) {
    findings.error(Rule::collective_mismatch, program, conflict->second, [&](Finding& f) {
      f.message =
          fmt::format("ranks {} and {} differ in the {} of collective {} on {}",
                      program.rank_of(conflict->first), f.rank, conflict->what, meeting.index + 1, comm);
      f.details = {describe_call(analysis, conflict->first), describe_call(analysis, conflict->second),
                   "NCCL pairs them by order alone, so this hangs or mixes unrelated data."};
      f.hint = "make every member issue the same collectives in the same order";
    });
    return false;
  }
  if (meeting.complete) return true;
  findings.error(Rule::collective_mismatch, program, meeting.steps.front(), [&](Finding& f) {
    const Id absent = first_absent(program, meeting.comm, meeting.steps);
    f.message = fmt::format("rank {} blocks in {}, which rank {} never calls", f.rank,
                            describe::step(analysis, meeting.steps.front()), absent);
    f.details = {describe_call(analysis, meeting.steps.front()),
                 fmt::format("rank {} issues {} on {}", absent, plural(meeting.index, "collective"), comm)};
    f.hint = "every member must make the call, even one that has no data for it";
  });
  return false;
}

}  // namespace

void check_collectives(const Analysis& analysis, Findings& findings) {
  // Once a communicator is out of step, its later calls are consequences.
  std::vector<bool> broken(analysis.program.comms.size());
  for (const Meeting& meeting : analysis.matching.meetings) {
    if (!broken[meeting.comm]) broken[meeting.comm] = !check_meeting(analysis, meeting, findings);
  }
}

}  // namespace pipevet
