#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "schedules/base/limits.h"
#include "schedules/formats/source.h"

namespace pipevet::hangs {

/// Lists, dicts, strings and numbers, as a pickle or a JSON text holds them. One list or dict may be an item
/// of many others, and even of itself.
class PlainData {
 public:
  enum class Type : std::uint8_t { null, integer, real, text, list, dict };

  /// An item, in one word. A boolean is an integer, and a tuple is a list. A real number keeps no value.
  class Value {
   public:
    Value() = default;
    /// An integer keeps its low 61 bits. Only times and ids have more.
    Value(Type type, std::int64_t number)
        : bits_((static_cast<std::uint64_t>(number) << 3U) | static_cast<std::uint64_t>(type)) {}
    static Value text_at(std::size_t offset, std::size_t size) {
      return {Type::text, static_cast<std::int64_t>((offset << size_bits) | size)};
    }

    Type type() const { return static_cast<Type>(bits_ & 7U); }
    bool is_container() const { return type() >= Type::list; }
    std::int64_t number() const {
      return static_cast<std::int64_t>(bits_) >> 3;
    }  // NOLINT(*-signed-bitwise): it keeps the sign.
    /// A container's number, which is below `containers()`.
    std::size_t row() const { return bits_ >> 3U; }
    std::size_t offset() const { return row() >> size_bits; }
    std::size_t size() const { return row() & ((1U << size_bits) - 1); }
    /// Texts are equal here only if they are one item of the file.
    bool operator==(const Value&) const = default;

   private:
    static constexpr unsigned size_bits = 28;
    static_assert(limits::dump_bytes.most < (1U << size_bits));

    std::uint64_t bits_ = 0;
  };

  /// Reads a pickle without running any of it. Throws InvalidInput for one that holds more than plain data.
  static PlainData from_pickle(Source source);
  /// Throws InvalidInput for a text that is not JSON, or the start of it.
  static PlainData from_json(const Source& source);

  Value root() const { return stack_.empty() ? Value() : stack_.front(); }
  /// Whether the file ends early. The data then holds what came before that point.
  bool is_cut_short() const { return is_cut_short_; }
  Id containers() const { return count(containers_); }

  /// The characters of a text, or none for a value of another type.
  std::string_view text(Value value) const {
    if (value.type() != Type::text) return {};
    spend(value.size());
    return std::string_view(characters_).substr(value.offset(), value.size());
  }

  /// Calls `visit(item)` for each item of a list.
  template <class Visit>
  void items(Value list, Visit visit) const {
    for_each_run(list, Type::list, [&](std::span<const Value> run) {
      for (const Value item : run) visit(item);
    });
  }

  /// Calls `visit(key, value)` for each field of a dict.
  template <class Visit>
  void fields(Value dict, Visit visit) const {
    for_each_run(dict, Type::dict, [&](std::span<const Value> run) {
      for (std::size_t i = 1; i < run.size(); i += 2) visit(run[i - 1], run[i]);
    });
  }

 private:
  friend class Unpickler;
  friend class JsonEvents;

  /// Items that were added to a container at once.
  struct Run {
    Id begin;
    Id size;
    Id next;
  };
  struct Container {
    Id first = none;  ///< Its first and last row of `runs_`.
    Id last = none;
  };

  explicit PlainData(const Source& source);

  /// Counts work against what the file's size allows, since shared items can make a small file a large one.
  void spend(std::size_t work) const {
    if (work > allowance_) refuse_repeats();
    allowance_ -= work;
  }

  template <class Visit>
  void for_each_run(Value container, Type type, Visit visit) const {
    if (container.type() != type) return;
    for (Id run = containers_[container.row()].first; run != none; run = runs_[run].next) {
      spend(runs_[run].size + 1);
      visit(std::span(items_).subspan(runs_[run].begin, runs_[run].size));
    }
  }

  void push_container(Type type) {
    stack_.emplace_back(type, count(containers_));
    containers_.emplace_back();
  }
  /// Moves the stack's items from `begin` on into a container.
  void move_into(Value container, std::size_t begin);
  /// Gives each container that was being filled the items that were read for it.
  void end_early();
  [[noreturn]] void refuse_repeats() const;

  std::string file_;
  std::string characters_;
  std::vector<Value> items_;
  std::vector<Run> runs_;
  std::vector<Container> containers_;
  std::vector<Value> stack_;
  std::vector<std::size_t> marks_;  ///< For each container that is being filled, where its items start.
  bool is_cut_short_ = false;
  mutable std::size_t allowance_;
};

/// Remembers what was made of the last few texts. A pickle has each key and name once, and then refers to it.
template <class Result>
class TextCache {
 public:
  template <class Make>
  const Result& of(PlainData::Value text, Make make) {
    auto& [known, result] = slots_.at(text.offset() % slots_.size());
    if (known != text || text.type() != PlainData::Type::text) result = make();
    known = text;
    return result;
  }

 private:
  std::array<std::pair<PlainData::Value, Result>, 1024> slots_{};
};

}  // namespace pipevet::hangs
