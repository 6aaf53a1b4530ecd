#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace pipevet {
struct Job;
}

namespace pipevet::megatron {

class Arguments;

/// One of a trainer's own settings, and the argument that it is.
struct Key {
  /// The setting's name as the trainer's users write it. One that ends in `*` stands for a section whose
  /// settings have Megatron-Core's own names.
  std::string_view key;
  std::string_view argument{};  ///< The name of the argument; empty for a section.
};

/// A training framework, as far as it differs from Megatron-LM once its settings have become Arguments.
struct Trainer {
  /// How a setting is given its value.
  enum Notation : std::uint8_t {
    megatron_flags,  ///< `--tensor-model-parallel-size 2`, which needs no `keys` to be written.
    own_flags,       ///< `--key 2`
    overrides,       ///< `key=2`
  };

  std::string_view name;
  Notation notation = megatron_flags;
  std::span<const Key> keys{};
  /// Patterns, with spaces between them, of the settings that change nothing in a training step.
  std::string_view passed_over{};
  /// Patterns of the settings that may save memory and are not modelled, wherever they are.
  std::string_view memory_savers{};
  /// The section in which any other of Megatron-Core's settings can be given, with its dot; absent if none.
  std::string_view open_section = "-";
  /// The setting that turns recomputation on, if there is one. Such a trainer recomputes all layers or none.
  std::string_view recompute_switch{};
  bool uses_parser = false;       ///< It runs Megatron-LM's parser, which has refusals of its own.
  bool interleaves = true;        ///< It can run several stages on a rank.
  bool needs_chunks = false;      ///< It must be told the number of chunks even beside a layout.
  bool overlaps_experts = false;  ///< It can run combined 1F1B.
  bool has_fsdp = false;          ///< It can run Megatron's FSDP.
  bool batches_p2p = true;        ///< It launches messages that overlap no compute in batches.
  bool equal_replicas =
      true;  ///< Every replica gets the same number of sequences, even when they are packed.
  /// For a trainer that is not built on Megatron-Core: sets a job's schedule, layout, sharding and refusals.
  void (*complete)(const Arguments& arguments, Job& job) = nullptr;

  /// The name of the setting that is this argument, or nothing if the trainer has none.
  std::string key_of(std::string_view argument) const;
  /// The words, quoted for a shell, that give an argument a value; or nothing if the trainer has none.
  std::string spelled(std::string_view argument, const std::string& value) const;
  /// A text with each of Megatron's flags in it replaced by the trainer's own name for that setting.
  std::string respelled(std::string_view text) const;
};

inline constexpr Trainer megatron_lm{
    .name = "Megatron", .uses_parser = true, .overlaps_experts = true, .has_fsdp = true};

/// The argument that a field of Megatron-Core's config classes stands for. Most have the same name.
std::string_view argument_of_field(std::string_view field);

}  // namespace pipevet::megatron
