#include "traces/hangs/agreement.h"

#include <algorithm>
#include <array>

namespace pipevet::hangs {
namespace {

/// The collectives that NCCL cannot tell apart, under any of PyTorch's names.
struct Family {
  std::string_view stem;      ///< What each of those names holds, without its underscores.
  std::int64_t Call::* size;  ///< The size on which all members must agree, if any.
  bool needs_everyone;
};

constexpr auto families = std::to_array<Family>({
    {"barrier", nullptr, true},
    {"allreduce", &Call::in, true},
    {"allgather", &Call::out, true},
    {"reducescatter", &Call::in, true},
    {"alltoall", nullptr, true},
    {"broadcast", &Call::in, false},
    {"gather", &Call::in, false},
    {"scatter", nullptr, false},  // The back ends differ in which side they record as its input.
    {"reduce", &Call::in, false},
    {"coalesced", &Call::in, false},
});

const Family* family_of(const Observation& observation, const Call& call) {
  std::string name = observation.texts[call.name];
  std::erase(name, '_');
  const auto* found =
      std::ranges::find_if(families, [&](const Family& f) { return name.find(f.stem) != std::string::npos; });
  return found == families.end() ? nullptr : found;
}

/// Sorts the parties by a value of their calls, and leaves out those for which it is `unknown_size`.
template <class Value>
std::optional<Disagreement> compare(const Observation& observation, const Rendezvous& rendezvous,
                                    std::string_view what, Value value_of) {
  std::map<std::int64_t, Id> side_of;
  Disagreement found{what, {}};
  for (const Party& party : rendezvous.parties) {
    const std::int64_t value =
        party.call == none ? unknown_size : value_of(observation.call(party.rank, party.call));
    if (value == unknown_size) continue;
    const auto [side, is_new] = side_of.try_emplace(value, count(found.sides));
    if (is_new) found.sides.emplace_back();
    found.sides[side->second].push_back(party);
  }
  if (found.sides.size() < 2) return std::nullopt;
  std::ranges::stable_sort(found.sides, std::greater<>(), &std::vector<Party>::size);
  return found;
}

/// The members of an all-to-all may each have other sizes, but together they receive what they send.
bool totals_differ(const Observation& observation, const Rendezvous& rendezvous) {
  double surplus = 0;
  for (const Party& party : rendezvous.parties) {
    if (party.call == none) return false;
    const Call& call = observation.call(party.rank, party.call);
    if (call.in == unknown_size || call.out == unknown_size) return false;
    surplus += static_cast<double>(call.in - call.out);
  }
  return surplus != 0 && observation.groups[rendezvous.group].is_listed;
}

}  // namespace

std::optional<Disagreement> disagreement(const Observation& observation, const Rendezvous& rendezvous) {
  const Family* family = nullptr;
  if (!rendezvous.is_transfer) {
    const auto kind = [&](const Call& call) -> std::int64_t {
      const Family* own = family_of(observation, call);
      if (own == nullptr) return unknown_size;
      family = own;
      return own - families.data();
    };
    if (auto found = compare(observation, rendezvous, "kind", kind); found || family == nullptr) return found;
  }
  const auto dtype = [](const Call& call) {
    return call.dtype == 0 ? unknown_size : std::int64_t{call.dtype};
  };
  if (auto found = compare(observation, rendezvous, "dtype", dtype)) return found;

  if (std::int64_t Call::* const size = family == nullptr ? &Call::in : family->size) {
    return compare(observation, rendezvous, "size", [&](const Call& call) { return call.*size; });
  }
  if (family->stem != "alltoall" || !totals_differ(observation, rendezvous)) return std::nullopt;
  // Where the splits are meant to be equal, the odd member shows. Otherwise each is a side of its own.
  const auto sizes = [](const Call& call) { return call.in ^ (call.out << 12U); };
  return compare(observation, rendezvous, "what they send and expect", sizes);
}

bool needs_everyone(const Observation& observation, const Call& call) {
  const Family* family = call.is_message() ? nullptr : family_of(observation, call);
  return family != nullptr && family->needs_everyone;
}

}  // namespace pipevet::hangs
