// The members of a communicator make the same calls in the same order.

#include <fmt/core.h>

#include <algorithm>

#include "schedules/base/text.h"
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
  check("call", [](Call a) { return !a.call.empty(); }, [](Call a, Call b) { return a.call == b.call; });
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

/// The launches of a step's rank on its communicator.
auto calls_beside(const Program& program, Id step) {
  return std::ranges::count(program.ranks[program.rank_of(step)].launches, program.launch_of(step).comm,
                            [&](Id launch) { return program.launches[launch].comm; });
}

/// Matching by order makes a rank's last call look spare, whichever one is. A call from a backward that
/// meets one from elsewhere is the likelier.
Id likely_spare_call(const Analysis& analysis, const Meeting& last, Id absent) {
  const Program& program = analysis.program;
  const Id caller = program.rank_of(last.steps.front());
  for (const Meeting& meeting : analysis.matching.meetings) {
    if (meeting.comm != last.comm || meeting.index >= last.index) continue;
    const auto step_of = [&](Id rank) {
      return *std::ranges::find(meeting.steps, rank, [&](Id step) { return program.rank_of(step); });
    };
    const auto has_origin = [&](Id rank) { return !program.collective_of(step_of(rank)).origin.empty(); };
    if (has_origin(caller) && !has_origin(absent)) return step_of(caller);
  }
  return last.steps.front();
}

void report_absence(const Analysis& analysis, const Meeting& meeting, Findings& findings) {
  const Program& program = analysis.program;
  const Id absent = first_absent(program, meeting.comm, meeting.steps);
  const Id last = meeting.steps.front();
  const bool sure = program.is_sure(last) && program.is_whole(absent);
  findings.error_if(sure, Rule::collective_mismatch, program, last, [&](Finding& f) {
    const Id spare = program.capture.sites.empty() ? last : likely_spare_call(analysis, meeting, absent);
    point_at(f, program, spare);
    f.message = fmt::format("rank {} {} {}, which rank {} never calls", f.rank,
                            spare == last ? "blocks in" : "issues", describe::step(analysis, spare), absent);
    f.details = {describe_call(analysis, spare),
                 fmt::format("rank {} issues {} on {}", absent, plural(meeting.index, "collective"),
                             program.comms[meeting.comm].name)};
    if (spare != last) {
      f.details.push_back(fmt::format("It meets a later call there, and rank {} then blocks in {}.", f.rank,
                                      describe::cite(analysis, last)));
    }
    f.hint = "every member must make the call, even one that has no data for it";
  });
}

/// Returns whether each member of an all-to-all expects what the others send it, where both are stated.
bool check_splits(const Program& program, const Meeting& meeting, Findings& findings) {
  const Id members = count(meeting.steps);
  for (const Id to : ids(members)) {
    const Id step = meeting.steps[to];
    const auto& expects = program.collective_of(step).expects;
    for (const Id from : ids(expects.size() == members ? members : 0)) {
      const auto& sends = program.collective_of(meeting.steps[from]).sends;
      if (sends.size() != members || sends[to] == expects[from]) continue;
      const bool sure = program.is_sure(step) && program.is_sure(meeting.steps[from]);
      findings.error_if(sure, Rule::collective_mismatch, program, step, [&](Finding& f) {
        f.message = fmt::format("in collective {} on {}, rank {} sends {} elements, and rank {} expects {}",
                                meeting.index + 1, program.comms[meeting.comm].name,
                                program.rank_of(meeting.steps[from]), sends[to], f.rank, expects[from]);
        f.hint = "a rank's output splits are the others' input splits for it";
      });
      return false;
    }
  }
  return true;
}

/// Returns whether the meeting is sound.
bool check_meeting(const Analysis& analysis, const Meeting& meeting, Findings& findings) {
  const Program& program = analysis.program;
  const std::string& comm = program.comms[meeting.comm].name;
  if (const auto conflict = find_conflict(program, meeting)) {
    const bool sure = program.is_sure(conflict->first) && program.is_sure(conflict->second);
    findings.error_if(sure, Rule::collective_mismatch, program, conflict->second, [&](Finding& f) {
      // In captured code, the rank with more calls is the likelier to hold the one at fault.
      if (!program.capture.sites.empty() &&
          calls_beside(program, conflict->first) > calls_beside(program, conflict->second)) {
        point_at(f, program, conflict->first);
      }
      f.message = fmt::format("ranks {} and {} differ in the {} of collective {} on {}",
                              program.rank_of(conflict->first), program.rank_of(conflict->second),
                              conflict->what, meeting.index + 1, comm);
      f.details = {describe_call(analysis, conflict->first), describe_call(analysis, conflict->second),
                   "NCCL pairs them by order alone, so this hangs or mixes unrelated data."};
      f.hint = "make every member issue the same collectives in the same order";
    });
    return false;
  }
  if (!meeting.complete) report_absence(analysis, meeting, findings);
  return meeting.complete && check_splits(program, meeting, findings);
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
