#include "traces/hangs/words.h"

#include <fmt/ranges.h>

#include "schedules/base/text.h"
#include "sim/describe.h"

namespace pipevet::hangs::words {
namespace {

std::string peer_of(const Call& call) {
  if (call.peer == none) return {};
  return fmt::format(" {} rank {}", call.kind == Kind::send ? "to" : "from", call.peer);
}

std::string purpose_of(const Observation& observation, Id rank, Id index) {
  return observation.purpose ? observation.purpose(rank, index) : "";
}

std::string in_brackets(std::vector<std::string> notes) {
  std::erase(notes, "");
  return notes.empty() ? "" : fmt::format(" ({})", fmt::join(notes, "; "));
}

/// The words for the first few of some items, and a count of the rest.
template <class Items, class Word>
std::vector<std::string> first_few(const Items& items, Id most, Word word) {
  std::vector<std::string> parts;
  for (const Id item : std::views::take(items, most)) parts.push_back(word(item));
  if (count(items) > most) parts.push_back(fmt::format("{} more", count(items) - most));
  return parts;
}

/// Calls without their numbers, which differ from step to step.
std::string unnumbered(const Observation& observation, Id rank, Ids calls, bool with_tensors) {
  const auto word = [&](Id index) {
    const Call& call = observation.call(rank, index);
    const std::string sizes = with_tensors ? tensors(observation, call) : "";
    return fmt::format("the {}{}{}{} on {}{}", with_tensors && call.batched ? "batched " : "",
                       observation.texts[call.name], sizes.empty() ? "" : " of " + sizes, peer_of(call),
                       group(observation, call.group), in_brackets({observation.texts[call.site]}));
  };
  return enumerate(first_few(calls, 3, word), "and");
}

std::string pass_words(Id stage, Id mb, bool is_forward) {
  return fmt::format("stage {}, microbatch {}, {}", stage, mb, is_forward ? "forward" : "backward");
}

}  // namespace

std::string purpose(const Pass& pass) { return pass_words(pass.stage, pass.mb, pass.kind == Op::F); }

std::string purpose(const Analysis& analysis, Id message) {
  const std::optional<Action> cell = describe::cell_of(analysis, message);
  return cell
             ? pass_words(cell->stage, cell->mb, cell->kind == Action::SEND_F || cell->kind == Action::RECV_F)
             : "";
}

std::string ranks(const std::vector<Id>& numbers) {
  const auto parts =
      first_few(numbers, numbers.size() > 8 ? 6 : 8, [](Id rank) { return std::to_string(rank); });
  return (numbers.size() == 1 ? "rank " : "ranks ") + enumerate(parts, "and");
}

std::string group(const Observation& observation, Id row) {
  const Group& own = observation.groups[row];
  if (!own.description.empty() && own.description != "undefined") return own.description;
  return own.name.empty() ? "an unnamed group" : "group " + own.name;
}

std::string call(const Observation& observation, Id rank, Id index) {
  const Call& own = observation.call(rank, index);
  return fmt::format("{} {} of {}{}", observation.texts[own.name], own.sequence,
                     group(observation, own.group), peer_of(own));
}

std::string cite(const Observation& observation, Id rank, Id index) {
  return call(observation, rank, index) +
         in_brackets(
             {purpose_of(observation, rank, index), observation.texts[observation.call(rank, index).site]});
}

std::string launch(const Observation& observation, Id rank, Id index) {
  const Call& own = observation.call(rank, index);
  if (!own.batched) return cite(observation, rank, index);
  const auto message = [&](Id member) {
    const Call& one = observation.call(rank, member);
    return observation.texts[one.name] + peer_of(one) + in_brackets({purpose_of(observation, rank, member)});
  };
  return fmt::format("batch {} of {} {{{}}}{}", own.sequence, group(observation, own.group),
                     fmt::join(first_few(observation.ranks[rank].launch_of(index), 4, message), ", "),
                     in_brackets({observation.texts[own.site]}));
}

std::string tensors(const Observation& observation, const Call& call) {
  const std::string& dtype = observation.texts[call.dtype];
  if (call.in == unknown_size) return dtype;
  return fmt::format(
      "{} {}{}", call.in, dtype.empty() ? "elements" : dtype,
      call.out == unknown_size || call.out == call.in ? "" : fmt::format(" into {}", call.out));
}

std::string departure(const Observation& observation, Id rank, const History& history) {
  if (!history.departure) return {};
  const auto& [change, made, expected, is_doubtful] = *history.departure;
  const bool with_tensors = change == Departure::replaced;
  const std::string now = unnumbered(observation, rank, made, with_tensors);
  const std::string before = unnumbered(observation, rank, expected, with_tensors);
  const std::string steps = "its last " + plural(history.steps, "step");
  switch (change) {
    case Departure::left_out:
      return fmt::format("rank {} left out {}, which it made before {} in {}", rank, before,
                         call(observation, rank, *made.begin()), steps);
    case Departure::added:
      return fmt::format("rank {} added {}, which it did not make there in {}", rank, now, steps);
    case Departure::reordered:
      return fmt::format("rank {} made {} in another order than in {}", rank, now, steps);
    case Departure::replaced: break;
  }
  return fmt::format("rank {} made {}, where in {} it made {}", rank, now, steps, before);
}

}  // namespace pipevet::hangs::words
