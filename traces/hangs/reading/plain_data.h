#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "schedules/formats/source.h"
#include "schedules/base/table.h"

namespace pipevet::hangs {

/// Lists, dicts, strings and numbers, as a pickle or a JSON text holds them. One list or dict may be an item
/// of many others, and even of itself.
class PlainData {
 public:
  enum class Type : std::uint8_t { null, integer, real, text, list, dict };

  /// A boolean is an integer, and a tuple is a list. A real number keeps no value.
  struct Value {
    std::int64_t number = 0;  ///< An integer's value, a text's offset, or a container's row.
    Id size = 0;              ///< A text's length.
    Type type = Type::null;

    bool is_container() const { return type >= Type::list; }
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
    if (value.type != Type::text) return {};
    return std::string_view(characters_).substr(static_cast<std::size_t>(value.number), value.size);
  }

  /// Calls `visit(item)` for each item of a container. A dict's items are its keys and values in turn.
  template <class Visit>
  void items(Value container, Visit visit) const {
    if (!container.is_container()) return;
    const Id first = containers_[static_cast<std::size_t>(container.number)].first;
    for (Id run = first; run != none; run = runs_[run].next) {
      spend(runs_[run].size + 1);
      for (const Value item : std::span(items_).subspan(runs_[run].begin, runs_[run].size)) visit(item);
    }
  }

  /// Calls `visit(key, value)` for each field of a dict.
  template <class Visit>
  void fields(Value dict, Visit visit) const {
    if (dict.type != Type::dict) return;
    std::optional<Value> key;
    items(dict, [&](Value item) {
      if (key) visit(text(*key), item);
      key = key ? std::nullopt : std::optional(item);
    });
  }

  /// Counts work against what the file's size allows, since shared items can make a small file a large one.
  void spend(std::size_t work) const {
    if (work > allowance_) refuse_repeats();
    allowance_ -= work;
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

  void push_container(Type type) {
    stack_.push_back({.number = count(containers_), .type = type});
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

}  // namespace pipevet::hangs
