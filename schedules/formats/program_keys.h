#pragma once

#include <algorithm>
#include <array>
#include <bit>

#include "schedules/ir/op.h"

/// The keys of the program format, and which of them each op takes.
namespace pipevet::program_keys {

/// Every key of a step, of a half of an FB and of a p2p op, the most frequent first.
// clang-format off
enum class Key : std::uint8_t {
  op, id, comm, batched, ops, peer, send, recv, stage, mb, in, out, buffer, stream, forward, backward,
  kind, origin, root, name, reads, writes, shape, strides, dtype, node, layer, pass, with, result, guarded,
  hook, at, call, sends, expects, unknown,
};
inline constexpr auto key_names = std::to_array<std::string_view>({
  "op", "id", "comm", "batched", "ops", "peer", "send", "recv", "stage", "mb", "in", "out", "buffer", "stream",
  "forward", "backward", "kind", "origin", "root", "name", "reads", "writes", "shape", "strides", "dtype",
  "node", "layer", "pass", "with", "result", "guarded", "hook", "at", "call", "sends", "expects",
});
// clang-format on

/// A key's characters as one 64-bit word, which compares much faster than a string.
constexpr std::uint64_t packed(std::string_view key) {
  std::uint64_t word = 0;
  for (const char c : key) word = (word << 8U) | static_cast<unsigned char>(c);
  return key.size() <= sizeof word && !key.starts_with('\0') ? word : 0;
}

inline Key key_named(std::string_view text) {
  static constexpr auto words = [] {
    std::array<std::uint64_t, key_names.size()> all{};
    std::ranges::transform(key_names, all.begin(), packed);
    return all;
  }();
  return static_cast<Key>(std::ranges::find(words, packed(text)) - words.begin());
}

/// A set of keys, a bit each.
using Keys = std::uint64_t;
template <class... More>
constexpr Keys keys(More... more) {
  return (Keys{0} | ... | (Keys{1} << static_cast<unsigned>(more)));
}
inline std::string_view first_of(Keys set) {
  return key_names.at(static_cast<std::size_t>(std::countr_zero(set)));
}

struct Signature {
  Keys required = 0;
  Keys optional = 0;
};
inline constexpr Keys tensor_keys = keys(Key::shape, Key::strides, Key::dtype);
inline constexpr Signature pass_signature{keys(Key::stage, Key::mb), keys(Key::in, Key::out)};

constexpr Signature signature_of(Op step) {
  using enum Key;
  switch (step) {
    case Op::F: return {pass_signature.required, pass_signature.optional | keys(result)};
    case Op::B:
    case Op::I: return {pass_signature.required, pass_signature.optional | keys(with, result)};
    case Op::W: return {keys(stage, mb), keys(result)};
    case Op::FB: return {keys(forward, backward)};
    case Op::p2p: return {keys(id, comm, ops), keys(batched, reads, writes)};
    case Op::collective:
      return {keys(id, comm, kind),
              keys(in, out, origin, root, call, reads, writes, sends, expects) | tensor_keys};
    case Op::reduce_grad:
    case Op::unshard:
    case Op::reshard: return {keys(stage)};
    case Op::kernel: return {keys(name), keys(reads, writes)};
    case Op::record:
    case Op::wait: return {keys(id)};
    case Op::sync: return {};
    case Op::free: return {keys(buffer), keys(guarded)};
  }
  return {};
}

}  // namespace pipevet::program_keys
