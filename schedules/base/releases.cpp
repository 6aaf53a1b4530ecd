#include "schedules/base/releases.h"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "schedules/base/error.h"
#include "schedules/base/text.h"

namespace pipevet {
namespace {

/// A row of the table: how a release differs from the one before it.
template <class Release>
struct Change {
  Version version;
  std::vector<bool Release::*> gains;
  std::vector<bool Release::*> loses;
};

template <class Release>
std::vector<Release> history(const std::vector<Change<Release>>& changes) {
  std::vector<Release> releases;
  Release release;
  for (const auto& [version, gains, loses] : changes) {
    release.version = version;
    for (const auto trait : gains) release.*trait = true;
    for (const auto trait : loses) release.*trait = false;
    releases.push_back(release);
  }
  return releases;
}

}  // namespace

std::span<const TorchRelease> torch_releases() {
  using T = TorchRelease;
  static const std::vector<T> table = history<T>({
      {{2, 11}, {&T::lazy_by_default, &T::protects_sends, &T::batches_p2p}, {}},
      {{2, 12}, {}, {&T::batches_p2p}},
      {{2, 13}, {&T::defers_receives}, {}},
      {{2, 14}, {&T::per_direction_p2p}, {}},
      {{2, 15},
       {&T::explicit_waits, &T::per_edge_p2p},
       {&T::lazy_by_default, &T::protects_sends, &T::per_direction_p2p}},
      {{2, 16}, {}, {}},
  });
  return table;
}

std::span<const MegatronRelease> megatron_releases() {
  using M = MegatronRelease;
  static const std::vector<M> table = history<M>({
      {{0, 16}, {&M::syncs_after_shapes, &M::overlap_with_moe_recompute, &M::te_cross_entropy}, {}},
      {{0, 17}, {&M::hybridep_on_one_gpu}, {&M::overlap_with_moe_recompute}},
      {{0, 18},
       {&M::waits_before_free, &M::overlap_with_mtp_on_one_rank, &M::shared_expert_overlap_with_flex,
        &M::fsdp_shards_by_default},
       {&M::te_cross_entropy}},
      {{0, 19}, {}, {}},
      {{0, 20}, {&M::sends_next_first, &M::te_cross_entropy}, {&M::syncs_after_shapes}},
      {{0, 21},
       {&M::alltoall_by_default, &M::grouped_gemm_by_default, &M::overlap_with_full_recompute,
        &M::overlap_with_several_mtp_layers, &M::rope_past_max_positions},
       {}},
  });
  return table;
}

const MegatronRelease& default_megatron_release() {
  return *std::ranges::find(megatron_releases(), Version{0, 19}, &MegatronRelease::version);
}

namespace {

constexpr std::string_view torch_name = "PyTorch";
constexpr std::string_view megatron_name = "Megatron-Core";

template <class Release, class Test>
std::string releases_where(std::string_view framework, std::span<const Release> table, const Test& test) {
  std::vector<std::string> parts;
  for (auto first = std::ranges::find_if(table, test); first != table.end();) {
    const auto end = std::find_if_not(first, table.end(), test);
    if (end - first > 2) {
      parts.push_back(fmt::format("{} to {}", to_string(first->version), to_string(std::prev(end)->version)));
    } else {
      for (const Release& release : std::span(first, end)) parts.push_back(to_string(release.version));
    }
    first = std::find_if(end, table.end(), test);
  }
  return fmt::format("{} {}", framework, enumerate(parts, "and"));
}

template <class Release>
const Release* release_in(std::span<const Release> table, std::optional<Version> version) {
  const auto found = std::ranges::find(table, version.value_or(Version()), &Release::version);
  return found == table.end() ? nullptr : &*found;
}

template <class Release>
const Release& release_named(std::string_view framework, std::span<const Release> table,
                             std::string_view text) {
  if (const Release* release = release_in(table, parse_version(text))) return *release;
  throw InvalidInput(fmt::format("pipevet knows {}, and not {}",
                                 releases_where(framework, table, [](const Release&) { return true; }),
                                 quote(text)));
}

template <class Release>
std::optional<std::string> take(std::string_view framework, std::span<const Release> table,
                                std::string_view text, const Release*& release) {
  const std::optional<Version> version = parse_version(text);
  release = release_in(table, version);
  if (release != nullptr) return std::nullopt;
  if (version > table.back().version) release = &table.back();
  return fmt::format("pipevet does not know {} {}, and takes it for {}", framework, quote(text),
                     release != nullptr ? to_string(release->version) : "any release that it does know");
}

}  // namespace

std::optional<Version> parse_version(std::string_view text) {
  const auto numbers = split(text.substr(0, text.find_first_not_of("0123456789.")), '.');
  if (numbers.size() < 2) return std::nullopt;
  const auto major = parse_number<Id>(numbers[0]);
  const auto minor = parse_number<Id>(numbers[1]);
  if (!major || !minor) return std::nullopt;
  return Version{*major, *minor};
}

std::string to_string(Version version) { return fmt::format("{}.{}", version.major, version.minor); }

std::string to_string(const TorchRelease& release) {
  return fmt::format("{} {}", torch_name, to_string(release.version));
}
std::string to_string(const MegatronRelease& release) {
  return fmt::format("{} {}", megatron_name, to_string(release.version));
}

std::string torch_releases_where(const std::function<bool(const TorchRelease&)>& test) {
  return releases_where(torch_name, torch_releases(), test);
}
std::string megatron_releases_where(const std::function<bool(const MegatronRelease&)>& test) {
  return releases_where(megatron_name, megatron_releases(), test);
}

const TorchRelease& torch_release_named(std::string_view text) {
  return release_named(torch_name, torch_releases(), text);
}
const MegatronRelease& megatron_release_named(std::string_view text) {
  return release_named(megatron_name, megatron_releases(), text);
}

std::optional<std::string> Releases::take_recorded(std::string_view framework, std::string_view version) {
  if (framework == "torch") return take(torch_name, torch_releases(), version, torch);
  return take(megatron_name, megatron_releases(), version, megatron);
}

}  // namespace pipevet
