// Reads the opcodes with which protocols 2 to 5 write plain data. Every opcode that could name or call a
// Python object is refused.

#include <fmt/core.h>

#include <bit>
#include <cstring>

#include "schedules/base/error.h"
#include "traces/hangs/reading/plain_data.h"

namespace pipevet::hangs {

class Unpickler {
 public:
  explicit Unpickler(PlainData& data) : data_(data), stack_(data.stack_), bytes_(data.characters_) {}

  /// A dump has a hundred opcodes for each entry, so none of them may cost a call.
  [[gnu::flatten]] void run() {
    try {
      while (obey(static_cast<Opcode>(unsigned_number(1)))) recall_run();
    } catch (const EndOfFile&) {
      return data_.end_early();
    }
    if (stack_.size() != 1 || !data_.marks_.empty()) fail();
  }

 private:
  using Type = PlainData::Type;
  using Value = PlainData::Value;

  struct EndOfFile : std::exception {};

  /// The names are those of Python's `pickletools`.
  // clang-format off
  enum Opcode : std::uint8_t {
    PROTO = 0x80, FRAME = 0x95, STOP = '.', MARK = '(',
    NONE = 'N', NEWTRUE = 0x88, NEWFALSE = 0x89, BINFLOAT = 'G',
    BININT = 'J', BININT1 = 'K', BININT2 = 'M', LONG1 = 0x8a, BINUNICODE = 'X', SHORT_BINUNICODE = 0x8c,
    EMPTY_DICT = '}', SETITEM = 's', SETITEMS = 'u', EMPTY_LIST = ']', APPEND = 'a', APPENDS = 'e',
    EMPTY_TUPLE = ')', TUPLE = 't', TUPLE1 = 0x85, TUPLE2 = 0x86, TUPLE3 = 0x87,
    BINPUT = 'q', LONG_BINPUT = 'r', MEMOIZE = 0x94, BINGET = 'h', LONG_BINGET = 'j',
  };
  // clang-format on

  /// Returns whether there is more to read.
  bool obey(Opcode opcode) {
    switch (opcode) {
      case STOP: return false;
      case PROTO: skip(1); break;
      case FRAME: skip(8); break;
      case MARK: data_.marks_.push_back(stack_.size()); break;
      case NONE: stack_.emplace_back(); break;
      case NEWTRUE: push_integer(1); break;
      case NEWFALSE: push_integer(0); break;
      case BINFLOAT: push_real(); break;
      case BININT: push_integer(signed_number(4)); break;
      case BININT1: push_integer(static_cast<std::int64_t>(unsigned_number(1))); break;
      case BININT2: push_integer(static_cast<std::int64_t>(unsigned_number(2))); break;
      case LONG1: push_integer(signed_number(unsigned_number(1))); break;
      case BINUNICODE: push_text(unsigned_number(4)); break;
      case SHORT_BINUNICODE: push_text(unsigned_number(1)); break;
      case EMPTY_DICT: data_.push_container(Type::dict); break;
      case SETITEM: add_to(Type::dict, last(2)); break;
      case SETITEMS: add_to(Type::dict, pop_mark()); break;
      case EMPTY_LIST:
      case EMPTY_TUPLE: data_.push_container(Type::list); break;
      case APPEND: add_to(Type::list, last(1)); break;
      case APPENDS: add_to(Type::list, pop_mark()); break;
      case TUPLE: make_tuple(pop_mark()); break;
      case TUPLE1: make_tuple(last(1)); break;
      case TUPLE2: make_tuple(last(2)); break;
      case TUPLE3: make_tuple(last(3)); break;
      case BINPUT: remember(unsigned_number(1)); break;
      case LONG_BINPUT: remember(unsigned_number(4)); break;
      case MEMOIZE: remember(memo_.size()); break;
      case BINGET: recall(unsigned_number(1)); break;
      case LONG_BINGET: recall(unsigned_number(4)); break;
      default: refuse(opcode);
    }
    return true;
  }

  /// Returns the offset of the skipped bytes.
  std::size_t skip(std::size_t size) {
    if (size > bytes_.size() - next_) throw EndOfFile();
    next_ += size;
    return next_ - size;
  }

  std::uint64_t unsigned_number(std::size_t size) {
    const std::size_t first = skip(size);
    static_assert(std::endian::native == std::endian::little);
    std::uint64_t number = 0;
    if (size > 0) std::memcpy(&number, &bytes_[first], std::min(size, sizeof number));
    return number;
  }

  /// A number of more than 64 bits keeps its low ones.
  std::int64_t signed_number(std::size_t size) {
    const std::uint64_t bits = unsigned_number(size);
    if (size == 0 || size >= 8) return static_cast<std::int64_t>(bits);
    const std::uint64_t sign = std::uint64_t{1} << ((8 * size) - 1);
    return static_cast<std::int64_t>((bits ^ sign) - sign);
  }

  void push_integer(std::int64_t number) { stack_.emplace_back(Type::integer, number); }
  void push_real() {
    skip(8);
    stack_.emplace_back(Type::real, 0);
  }
  void push_text(std::size_t size) { stack_.push_back(Value::text_at(skip(size), size)); }

  /// Where the stack's last items start. They must lie above the last mark.
  std::size_t last(std::size_t items) const {
    if (stack_.size() < items + (data_.marks_.empty() ? 0 : data_.marks_.back())) fail();
    return stack_.size() - items;
  }
  std::size_t pop_mark() {
    if (data_.marks_.empty()) fail();
    const std::size_t begin = data_.marks_.back();
    data_.marks_.pop_back();
    return begin;
  }

  void add_to(Type type, std::size_t begin) {
    if (begin == 0 || stack_[begin - 1].type() != type) fail();
    data_.move_into(stack_[begin - 1], begin);
  }
  void make_tuple(std::size_t begin) {
    data_.push_container(Type::list);
    const Value tuple = stack_.back();
    stack_.pop_back();
    data_.move_into(tuple, begin);
    stack_.push_back(tuple);
  }

  void remember(std::size_t slot) {
    if (slot > next_) fail();
    if (slot == memo_.size()) return memo_.push_back(stack_[last(1)]);
    if (slot > memo_.size()) memo_.resize(slot + 1);
    memo_[slot] = stack_[last(1)];
  }
  void recall(std::size_t slot) {
    if (slot >= memo_.size()) fail();
    stack_.push_back(memo_[slot]);
  }

  /// Obeys the short references that come next. Most of a dump is runs of them: its keys, names and frames.
  void recall_run() {
    const std::string_view bytes = bytes_;
    const std::span<const Value> memo = memo_;
    std::size_t next = next_;
    for (; next + 1 < bytes.size() && bytes[next] == BINGET; next += 2) {
      const auto slot = static_cast<std::uint8_t>(bytes[next + 1]);
      if (slot >= memo.size()) break;
      stack_.push_back(memo[slot]);
    }
    next_ = next;
  }

  /// These two stay calls, or `run` would take in all of a header-only fmt, and never finish compiling.
  [[noreturn, gnu::noinline]] void fail() const {
    throw InvalidInput(fmt::format("this pickle is damaged at byte {}", next_ - 1), data_.file_);
  }
  [[noreturn, gnu::noinline]] void refuse(std::uint8_t opcode) const {
    throw InvalidInput(
        fmt::format("this pickle is damaged, or holds more than plain data: byte {} is the opcode "
                    "{:#04x}. None of it was run",
                    next_ - 1, opcode),
        data_.file_);
  }

  PlainData& data_;
  std::vector<Value>& stack_;
  std::string_view bytes_;
  std::size_t next_ = 0;
  std::vector<Value> memo_;
};

PlainData PlainData::from_pickle(Source source) {
  PlainData data(source);
  data.characters_ = std::move(source.text);
  // Most items of a dump are references, of two bytes or five.
  data.items_.reserve(data.characters_.size() / 2);
  Unpickler(data).run();
  return data;
}

}  // namespace pipevet::hangs
