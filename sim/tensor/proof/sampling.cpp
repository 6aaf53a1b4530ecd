#include "sim/tensor/proof/sampling.h"

#include <algorithm>
#include <cmath>

#include "sim/tensor/proof/thresholds.h"

namespace pipevet::tensor {
namespace {

bool has_nan(const std::vector<double>& cells) {
  return std::ranges::any_of(cells, [](double x) { return std::isnan(x); });
}

/// Whether a node can make an infinity or a NaN out of finite numbers. Those inside a norm or a softmax
/// cannot.
bool is_hazard(const Block& block, const Trace& trace, const Node& node) {
  constexpr auto written =
      std::to_array<std::string_view>({"inf", "log", "sqrt", "rsqrt", "**", "/", "//", "%"});
  const auto* function = std::get_if<op::Apply>(&node.operation);
  if (function == nullptr || std::ranges::count(written, block.terms[node.term].text) == 0) return false;
  if (function->kind == op::Apply::reciprocal) return !trace.nodes[node.args[0]].is_number;
  return function->kind != op::Apply::square && function->kind != op::Apply::floor;
}

/// Whether a rank has a number so large that a product may have overflowed.
bool nears_overflow(const TracedBlock& traced, const Sample& sample, Id rank) {
  const auto is_huge = [](double x) { return std::isfinite(x) && std::abs(x) > 1e150; };
  return std::ranges::any_of(ids(count(traced.trace(rank).nodes)), [&](Id node) {
    return traced.trace(rank).nodes[node].from_data && std::ranges::any_of(sample.at(rank, node), is_huge);
  });
}

/// Follows a NaN back, through collectives too, to an operation whose operands have none.
Member origin_of_nan(const TracedBlock& traced, const Sample& sample, Member at) {
  std::map<std::pair<Id, Id>, const std::vector<Member>*> groups;
  for (const std::vector<Member>& members : traced.pairing.order) {
    for (const auto& [rank, node] : members) groups[{rank, node}] = &members;
  }
  while (true) {
    const auto group = groups.find({at.rank, at.node});
    std::vector<Member> operands;
    for (const Member member : group == groups.end() ? std::vector{at} : *group->second) {
      for (const Id arg : traced.node(member).args) operands.push_back({member.rank, arg});
    }
    const auto spoilt = std::ranges::find_if(
        operands, [&](Member operand) { return has_nan(sample.at(operand.rank, operand.node)); });
    if (spoilt == operands.end()) return at;
    at = *spoilt;
  }
}

/// The first output or gradient of a rank that has a NaN.
std::optional<NotANumber> nan_on(const TracedBlock& traced, const Sample& sample, Id rank) {
  // Outputs have the last keys, and a NaN in one is the cause of those in the gradients.
  for (const auto& [key, claim] : std::views::reverse(traced.trace(rank).claims)) {
    if (has_nan(sample.at(rank, claim.node))) return NotANumber{key, {rank, claim.node}};
  }
  return std::nullopt;
}

/// The sample at a point, or with smaller data if that saturates a function. Large data shrinks by steps,
/// since a NaN may need nearly the largest data that saturates nothing.
Sample moderate_sample(const TracedBlock& traced, Reals::Point point) {
  while (point.scale >= 1) {
    Sample sample(traced, point);
    if (!sample.arithmetic().saturated()) return sample;
    point.scale /= 2;
  }
  point.scale = 1e-6;
  return Sample(traced, point);
}

/// Where NaNs are looked for. Large data reaches the ends of a function's range, as where softplus nears
/// zero.
constexpr auto nan_points = std::to_array<Reals::Point>({
    {},
    {.signs = Reals::Point::opposite},
    {.signs = Reals::Point::positive},
    {.seed = 1, .scale = 8},
    {.seed = 2, .scale = 64},
});

/// What one sample says of a claim.
struct Observation {
  bool differs = false;
  std::optional<Rational> factor{};
};

/// Smaller differences may come from rounding, or from a constant such as 0.70710678 that is written out.
constexpr double relative_tolerance = 1e-6;
constexpr double absolute_tolerance = 1e-13;

std::optional<Rational> simple_fraction(double ratio) {
  const bool small = std::abs(ratio) < 1;
  const double whole = std::round(small ? 1 / ratio : ratio);
  if (!(std::abs(whole) < 1e9)) return std::nullopt;
  return small ? 1 / Rational(std::llround(whole)) : Rational(std::llround(whole));
}

/// An element that is NaN on either side says nothing: the sample may lie outside what the block is meant
/// for.
Observation observe(const TracedBlock& traced, const Declarations& declarations, const Sample& sample,
                    Id key) {
  const std::vector<Trace>& ranks = traced.mesh.ranks;
  std::vector<Id> nodes;
  nodes.reserve(ranks.size());
  for (const Trace& trace : ranks)
    nodes.push_back(trace.claims.contains(key) ? trace.claims.at(key).node : none);
  if (std::ranges::count(nodes, none) == std::ssize(nodes)) return {.differs = true};

  std::vector<std::pair<double, double>> pairs;
  std::pair<double, double> largest;
  for (const Id rank : ids(count(ranks))) {
    if (nodes[rank] == none) continue;
    const Claim& claim = ranks[rank].claims.at(key);
    const std::vector<double> got =
        sample.summed(nodes, rank, summed_axes(traced.mesh.block, declarations, claim));
    const std::vector<double>& wanted = sample.at(rank, claim.expected);
    for (std::size_t i = 0; i < got.size(); ++i) {
      if (std::isnan(got[i]) || std::isnan(wanted[i])) continue;
      pairs.emplace_back(got[i], wanted[i]);
      if (std::isfinite(wanted[i]) && std::abs(wanted[i]) > std::abs(largest.second)) largest = pairs.back();
    }
  }
  const auto fits = [&](double factor) {
    const double tolerance = absolute_tolerance + (relative_tolerance * std::abs(factor * largest.second));
    return std::ranges::all_of(pairs, [&](const auto& pair) {
      return pair.first == factor * pair.second || std::abs(pair.first - (factor * pair.second)) <= tolerance;
    });
  };
  if (fits(1)) return {};
  const std::optional<Rational> factor = simple_fraction(largest.first / largest.second);
  return {true, factor && fits(factor->to_double()) ? factor : std::nullopt};
}

/// The first few samples are plain. Later ones also try small and large data, which sets off a clip or shows
/// an epsilon, and data at the thresholds of comparisons.
Reals::Point point_of(std::uint64_t seed, const Thresholds& thresholds) {
  constexpr std::array scales{1.0, 1.0, 1.0 / 16, 8.0, 1.0 / 4096, 1.0, 256.0};
  return {.seed = seed,
          .scale = scales.at(seed % scales.size()),
          .signs = seed % 3 == 2 ? Reals::Point::positive : Reals::Point::mixed,
          .thresholds = seed % 2 == 1 ? &thresholds : nullptr};
}

}  // namespace

std::optional<NotANumber> find_nan(const TracedBlock& traced) {
  const auto hazard = [&](const Trace& trace, const Node& node) {
    return is_hazard(traced.mesh.block, trace, node);
  };
  if (traced.find_node(hazard) == nullptr) return std::nullopt;
  std::optional<NotANumber> on_mesh;
  std::optional<NotANumber> on_one_device;
  bool both_were_finite = false;
  for (const Reals::Point& point : nan_points) {
    const Sample sample = moderate_sample(traced, point);
    const std::optional<NotANumber> alone = nan_on(traced, sample, reference_rank);
    std::optional<NotANumber> found;
    for (Id rank = 0; rank < traced.mesh.ranks.size() && !found; ++rank) found = nan_on(traced, sample, rank);
    both_were_finite = both_were_finite || (!alone && !found);
    if (alone.has_value() == found.has_value()) continue;
    NotANumber nan = alone.value_or(found.value_or(NotANumber()));
    nan.origin = origin_of_nan(traced, sample, nan.origin);
    std::optional<NotANumber>& first = alone ? on_one_device : on_mesh;
    if (!first && !nears_overflow(traced, sample, nan.origin.rank)) first = nan;
  }
  if (!on_mesh) return both_were_finite ? std::nullopt : on_one_device;
  on_mesh->in_every_sample = !both_were_finite && !on_one_device;
  return on_mesh;
}

std::map<Id, Difference> confirm_differences(const TracedBlock& traced, const Declarations& declarations,
                                             const std::vector<Id>& claims) {
  constexpr std::uint64_t most_samples = 21;
  std::map<Id, Difference> found;
  std::vector<Id> open = claims;
  Thresholds thresholds;
  for (std::uint64_t seed = 0; seed < most_samples && !open.empty(); ++seed) {
    const Sample sample(traced, point_of(seed, thresholds));
    if (seed == 0) thresholds = find_thresholds(traced, sample);
    if (sample.arithmetic().saturated()) continue;
    // A factor counts once a second sample has it too.
    std::erase_if(open, [&](Id key) {
      const Observation seen = observe(traced, declarations, sample, key);
      if (const auto earlier = found.find(key); earlier != found.end()) {
        if (earlier->second.factor != seen.factor) earlier->second.factor.reset();
        return true;
      }
      if (seen.differs) found[key] = {seen.factor};
      return seen.differs && !seen.factor;
    });
  }
  return found;
}

}  // namespace pipevet::tensor
