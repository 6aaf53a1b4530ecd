#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "schedules/base/table.h"

/// What each supported release of PyTorch and Megatron-Core does, where releases differ. The table is in
/// releases.cpp.
namespace pipevet {

/// A release's first two numbers. The third changes nothing that pipevet models.
struct Version {
  Id major = 0;
  Id minor = 0;

  auto operator<=>(const Version&) const = default;
};

/// Reads the start of a version such as `2.16`, `0.21.0` or `2.11.0a0+cu130`.
std::optional<Version> parse_version(std::string_view text);
std::string to_string(Version version);

/// The communicators on which torch.distributed.pipelining sends and receives.
enum class P2pGroups : std::uint8_t {
  shared,         ///< The pipeline's own process group.
  per_direction,  ///< One for activations, and one for gradients.
  per_edge,       ///< One for each sender and receiver.
};

struct TorchRelease {
  Version version{};
  /// The backend `nccl` has a communicator for each pair of ranks, unless it is given a `device_id`.
  bool lazy_by_default = false;
  /// The backend tells the allocator of each send, so the memory of a freed tensor stays until it has left.
  bool protects_sends = false;
  bool batches_p2p = false;      ///< Its schedules put even a single send or receive into a batch.
  bool defers_receives = false;  ///< Its runtime has `defer_pp_recv`.
  /// Its rows have WAIT_SEND and WAIT_REDUCE_GRAD cells, and its runtime the options that move those.
  bool explicit_waits = false;
  bool per_direction_p2p = false;  ///< It has `pipeline_per_direction_p2p`.
  bool per_edge_p2p = false;       ///< It has `pipeline_per_edge_p2p`.

  bool has(P2pGroups groups) const {
    return groups == P2pGroups::shared || (groups == P2pGroups::per_edge ? per_edge_p2p : per_direction_p2p);
  }
};

struct MegatronRelease {
  Version version{};
  /// A batch starts with the send to the next rank, and so keeps two ranks' tensors apart.
  bool sends_next_first = false;
  bool waits_before_free =
      false;  ///< Interleaved 1F1B waits for an output's send before it frees the output.
  bool syncs_after_shapes = false;       ///< The host waits for the device after an exchange of shapes.
  bool alltoall_by_default = false;      ///< The default dispatcher is alltoall, and not allgather.
  bool grouped_gemm_by_default = false;  ///< The experts use grouped GEMM unless that is turned off.
  bool fsdp_shards_by_default = false;   ///< Megatron's FSDP shards everything unless it is told otherwise.

  // What the release accepts, and others refuse. `overlap` is the EP overlap of combined 1F1B.
  bool overlap_with_full_recompute = false;
  bool overlap_with_moe_recompute = false;
  bool overlap_with_several_mtp_layers = false;
  bool overlap_with_mtp_on_one_rank = false;
  bool shared_expert_overlap_with_flex = false;
  bool hybridep_on_one_gpu = false;
  bool te_cross_entropy = false;
  bool rope_past_max_positions = false;
};

/// The supported releases, the oldest first.
std::span<const TorchRelease> torch_releases();
std::span<const MegatronRelease> megatron_releases();
/// The release that Megatron's schedules follow if none is known, and that a job is first tried under.
const MegatronRelease& default_megatron_release();

/// A release with its framework's name, such as "PyTorch 2.16".
std::string to_string(const TorchRelease& release);
std::string to_string(const MegatronRelease& release);
/// The releases that pass a test, in words, such as "PyTorch 2.11 and 2.14 to 2.16". At least one must.
std::string torch_releases_where(const std::function<bool(const TorchRelease&)>& test);
std::string megatron_releases_where(const std::function<bool(const MegatronRelease&)>& test);

/// The release that a user names. Throws InvalidInput if it is not supported.
const TorchRelease& torch_release_named(std::string_view text);
const MegatronRelease& megatron_release_named(std::string_view text);

/// The releases that an input is to be judged under. Each is null if it is not known.
struct Releases {
  const TorchRelease* torch = nullptr;
  const MegatronRelease* megatron = nullptr;

  /// These releases, with those of `other` where these are not known.
  Releases or_else(const Releases& other) const {
    return {torch != nullptr ? torch : other.torch, megatron != nullptr ? megatron : other.megatron};
  }
  /// Takes the version that a file records for `torch` or `megatron`. One that is newer than the table counts
  /// as the newest there, and an older one as unknown. Returns a sentence that says so, or nothing.
  std::optional<std::string> take_recorded(std::string_view framework, std::string_view version);

  bool batches_p2p() const { return torch != nullptr && torch->batches_p2p; }
  bool has_explicit_waits() const { return torch != nullptr && torch->explicit_waits; }
  bool waits_before_free() const { return megatron == nullptr || megatron->waits_before_free; }
  /// Whether a tensor may be freed while it is being sent. A release of Megatron-Core that does so is given
  /// the benefit of the doubt, unless the release of PyTorch is known.
  bool protects_sends() const { return torch != nullptr ? torch->protects_sends : !waits_before_free(); }
  bool operator==(const Releases&) const = default;
};

}  // namespace pipevet
