#include "traces/hangs/reading/dump.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "schedules/base/limits.h"
#include "schedules/base/text.h"
#include "schedules/formats/json_text.h"
#include "traces/hangs/reading/plain_data.h"

namespace pipevet::hangs {
namespace {

using Type = PlainData::Type;
using Value = PlainData::Value;

constexpr std::string_view digits = "0123456789";

bool is_pickle(std::string_view bytes) { return bytes.starts_with('\x80'); }

/// A file's name without the extensions that people give to dumps.
std::string stem_of(std::filesystem::path path) {
  for (const char* extension : {".gz", ".json", ".pkl", ".pickle"}) {
    if (path.extension() == extension) path.replace_extension();
  }
  return path.filename();
}

/// The keys of an entry that a diagnosis needs.
// clang-format off
enum class Key : std::uint8_t {
  profiling_name, state, process_group, pg_id, record_id, collective_seq_id, p2p_seq_id, seq_id,
  retired, input_sizes, output_sizes, input_dtypes, output_dtypes, frames, time_created_ns, timeout_ms, other,
};
constexpr auto key_names = std::to_array<std::string_view>({
  "profiling_name", "state", "process_group", "pg_id", "record_id", "collective_seq_id", "p2p_seq_id", "seq_id",
  "retired", "input_sizes", "output_sizes", "input_dtypes", "output_dtypes", "frames", "time_created_ns", "timeout_ms",
});
// clang-format on

Key key_named(std::string_view name) {
  return static_cast<Key>(std::ranges::find(key_names, name) - key_names.begin());
}

class DumpReader {
 public:
  DumpReader(const PlainData& data, Dump& dump, Texts& texts)
      : data_(data), dump_(dump), texts_(texts), frames_(data.containers()) {}

  void run() {
    std::map<std::string_view, Value> parts;
    named_fields(data_.root(), [&](std::string_view key, Value value) { parts[key] = value; });
    const bool has_entries = parts.contains("entries");
    if (!data_.is_cut_short() && !has_entries && !parts.contains("pg_config")) {
      fail("this is no dump of PyTorch's flight recorder: it has no `entries` and no `pg_config`");
    }
    const std::vector<std::string_view> version = split(data_.text(parts["version"]), '.');
    sizes_all_to_all_ =
        version.size() == 2 && std::pair(parse_number<int>(version[0]).value_or(0),
                                         parse_number<int>(version[1]).value_or(0)) >= std::pair(2, 4);

    read_groups(parts["pg_config"]);
    read_entries(parts["entries"]);
    // A pickle has the status before the entries, so it is whole if they have begun.
    const bool is_drained = (has_entries || !data_.is_cut_short()) && read_status(parts["pg_status"]);
    dump_.window = window_of(entries_, dump_.groups);
    dump_.window.is_drained = is_drained;
    if (data_.is_cut_short()) dump_.window.coverage = Coverage::cut_short;
  }

 private:
  /// What an entry's `profiling_name` says, as in `nccl:send 0->3`.
  struct Operation {
    Id name = 0;
    Kind kind = Kind::collective;
    Recorder recorder = Recorder::nccl;
    Id own_index = none;
    Id peer = none;
    bool closes = false;
    bool is_all_to_all = false;
  };
  struct Frame {
    Id site = none;  ///< `none` until the frame has been read.
    bool is_batch = false;
  };

  [[noreturn]] void fail(const std::string& cause) const { throw InvalidInput(cause, dump_.file); }

  std::string_view text(Value value) const { return data_.text(value); }
  /// Calls `visit(key, value)` for each field of a dict, with the key as text.
  template <class Visit>
  void named_fields(Value dict, Visit visit) const {
    data_.fields(dict, [&](Value key, Value value) { visit(text(key), value); });
  }
  Id row_of(std::string_view text) {
    const auto [found, is_new] = rows_.try_emplace(text);
    if (is_new) found->second = texts_.row_of(text);
    return found->second;
  }
  /// JSON dumps write some numbers as strings.
  std::int64_t integer(Value value) const {
    return value.type() == Type::integer ? value.number() : spelled(value);
  }
  std::int64_t spelled(Value value) const {
    if (const auto number = parse_number<std::int32_t>(text(value))) return *number;
    fail("this dump is damaged: a count, a size or a line is not a whole number");
  }
  Id sequence(Value value) const { return static_cast<Id>(integer(value)); }

  Id group_named(std::string_view name) {
    const auto [found, is_new] = groups_.try_emplace(name, count(dump_.groups));
    if (is_new) dump_.groups.push_back({.name = std::string(name)});
    limits::dump_groups.check(dump_.groups.size(), dump_.file);
    return found->second;
  }

  void read_groups(Value config) {
    named_fields(config, [&](std::string_view name, Value fields) {
      LocalGroup& group = dump_.groups[group_named(name)];
      named_fields(fields, [&](std::string_view key, Value value) {
        if (key == "desc") group.description = text(value);
        if (key == "ranks") group.members = row_of(text(value));
      });
    });
  }

  void read_entries(Value list) {
    if (list.type() != Type::list && list.type() != Type::null) fail("`entries` must be a list");
    std::vector<Value> values;
    data_.items(list, [&](Value value) { values.push_back(value); });
    limits::dump_entries.check(values.size(), dump_.file);
    if (data_.is_cut_short() && !values.empty()) values.pop_back();
    entries_.reserve(values.size());
    for (const Value value : values) entries_.push_back(read_entry(value));
  }

  Entry read_entry(Value fields) {
    Entry entry{.record = count(entries_)};
    Call& call = entry.call;
    const Operation* operation = nullptr;
    std::optional<std::int64_t> pg_id;
    std::optional<State> state;
    Value group;
    data_.fields(fields, [&](Value key, Value value) {
      switch (keys_.of(key, [&] { return key_named(text(key)); })) {
        case Key::profiling_name:
          operation = operation_cache_.of(value, [&] { return &operation_named(text(value)); });
          break;
        case Key::state: state = state_named(text(value)); break;
        case Key::process_group: group = value; break;
        case Key::pg_id: pg_id = integer(value); break;
        case Key::record_id: entry.record = integer(value); break;
        case Key::collective_seq_id: entry.collective_sequence = sequence(value); break;
        case Key::p2p_seq_id: entry.p2p_sequence = sequence(value); break;
        case Key::seq_id: entry.collective_sequence = entry.p2p_sequence = sequence(value); break;
        case Key::retired: entry.retired = value.number() != 0; break;
        case Key::input_sizes: call.in = elements(value); break;
        case Key::output_sizes: call.out = elements(value); break;
        case Key::input_dtypes:
        case Key::output_dtypes: read_dtype(value, call); break;
        case Key::frames: read_stack(value, entry); break;
        case Key::time_created_ns: dump_.last_call_ns = value.number(); break;
        case Key::timeout_ms: dump_.timeout_ms = std::max(dump_.timeout_ms, value.number()); break;
        case Key::other: break;
      }
    });
    if (operation == nullptr || !state) {
      fail(fmt::format("entry {} has no `{}`", entries_.size(), state ? "profiling_name" : "state"));
    }
    call.state = *state;
    call.group = group_of(group, pg_id);
    apply(*operation, entry);
    return entry;
  }

  void apply(const Operation& operation, Entry& entry) {
    Call& call = entry.call;
    call.name = operation.name;
    call.kind = operation.kind;
    call.peer = operation.peer;
    call.sequence = call.is_message() ? entry.p2p_sequence : entry.collective_sequence;
    entry.recorder = operation.recorder;
    entry.closes = operation.closes;
    has_hook_ |= operation.recorder == Recorder::hook;
    LocalGroup& group = dump_.groups[call.group];
    group.collectives = std::max(group.collectives, entry.collective_sequence);
    if (operation.own_index != none) group.own_index = operation.own_index;
    if (call.is_message()) call.in = std::max(call.in, std::exchange(call.out, unknown_size));
    if (operation.is_all_to_all && !sizes_all_to_all_) call.in = call.out = unknown_size;
  }

  State state_named(std::string_view name) const {
    if (name == "completed") return State::completed;
    if (name == "scheduled") return State::scheduled;
    if (name == "started") return State::started;
    fail(fmt::format("entry {} has the state {}, which is not known", entries_.size(), quote(name)));
  }

  /// `process_group` is a name and a description. The first versions have only `pg_id`.
  Id group_of(Value pair, std::optional<std::int64_t> pg_id) {
    Id row = none;
    data_.items(pair, [&](Value word) {
      if (row == none) {
        row = group_cache_.of(word, [&] { return group_named(text(word)); });
      } else if (dump_.groups[row].description.empty()) {
        dump_.groups[row].description = text(word);
      }
    });
    if (row == none) row = group_named(*unnamed_.insert(std::to_string(pg_id.value_or(0))).first);
    dump_.groups[row].pg_id = pg_id;
    return row;
  }

  const Operation& operation_named(std::string_view whole) {
    const auto [found, is_new] = operations_.try_emplace(whole);
    Operation& operation = found->second;
    if (!is_new) return operation;
    const std::size_t colon = whole.find(':');
    const std::string_view library = whole.substr(0, colon);
    const std::vector<std::string_view> words = split(whole.substr(colon + 1), ' ');
    const std::string_view name = words.empty() ? "" : words.front();
    constexpr std::string_view letters =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.:<>?# ";
    if (colon == std::string_view::npos || whole.find_first_not_of(letters) != std::string_view::npos) {
      fail(fmt::format("entry {} has the name {}, which is no operation's", entries_.size(), quote(whole)));
    }
    operation.name = row_of(name);
    operation.closes = name == "coalesced";
    operation.is_all_to_all = name.starts_with("all_to_all");
    if (library == "gloo") {
      operation.recorder = Recorder::gloo;
    } else if (library != "nccl" && library != "xccl") {
      operation.recorder = Recorder::hook;
    }
    if (name != "send" && name != "recv") return operation;
    operation.kind = name == "send" ? Kind::send : Kind::receive;
    const std::string_view ends = words.back();
    if (const std::size_t arrow = ends.find(name == "send" ? "->" : "<-"); arrow != std::string_view::npos) {
      operation.own_index = parse_number<Id>(ends.substr(0, arrow)).value_or(none);
      operation.peer = parse_number<Id>(ends.substr(arrow + 2)).value_or(none);
    }
    return operation;
  }

  /// The elements of a list of shapes.
  std::int64_t elements(Value shapes) const {
    double sum = 0;
    bool is_empty = true;
    data_.items(shapes, [&](Value shape) {
      double product = 1;
      data_.items(shape, [&](Value size) { product *= static_cast<double>(integer(size)); });
      sum += product;
      is_empty = false;
    });
    return !is_empty && sum >= 0 && sum < 1e15 ? static_cast<std::int64_t>(sum) : unknown_size;
  }

  void read_dtype(Value dtypes, Call& call) {
    data_.items(dtypes, [&](Value dtype) {
      if (call.dtype == 0) call.dtype = dtypes_.of(dtype, [&] { return row_of(text(dtype)); });
    });
  }

  /// The innermost frame comes first. A pickle shares each frame among the entries that have it.
  void read_stack(Value stack, Entry& entry) {
    data_.items(stack, [&](Value fields) {
      if (entry.call.site != 0 || fields.type() != Type::dict) return;
      Frame& frame = frames_[fields.row()];
      if (frame.site == none) frame = read_frame(fields);
      entry.has_stack = true;
      entry.stack_has_batch |= frame.is_batch;
      entry.call.site = frame.site;
    });
  }

  Frame read_frame(Value fields) {
    std::string_view name;
    std::string_view file;
    std::int64_t line = 0;
    named_fields(fields, [&](std::string_view key, Value value) {
      if (key == "name") name = text(value);
      if (key == "filename") file = text(value);
      if (key == "line") line = integer(value);
    });
    const std::string site = site_of(file, line);
    return {site.empty() ? 0 : texts_.row_of(site), name == "batch_isend_irecv"};
  }

  /// Returns whether there is a status, and every group's last launch has ended.
  bool read_status(Value all) {
    std::map<std::int64_t, Status> by_id;
    named_fields(all, [&](std::string_view id, Value fields) {
      Status& status = by_id[parse_number<std::int64_t>(id).value_or(-1)];
      named_fields(fields, [&](std::string_view key, Value value) {
        if (key == "last_enqueued_collective") status.enqueued = integer(value);
        if (key == "last_completed_collective") status.completed = integer(value);
      });
    });
    infer_pg_ids(by_id);
    for (LocalGroup& group : dump_.groups) {
      // The hook counts a process's operations over all groups, which says nothing of any one.
      if (group.pg_id && by_id.contains(*group.pg_id) && !has_hook_) group.status = by_id[*group.pg_id];
    }
    return !by_id.empty() && std::ranges::all_of(by_id, [](const auto& row) {
      return row.second.enqueued == row.second.completed;
    });
  }

  /// Only an entry says which group has which `pg_id`. But ids and numbered names both rise as groups are
  /// made, so the two lists can be paired where they are equally long and agree with the entries.
  void infer_pg_ids(const std::map<std::int64_t, Status>& by_id) {
    std::map<std::uint64_t, LocalGroup*> by_name;
    for (LocalGroup& group : dump_.groups) {
      if (const auto number = parse_number<std::uint64_t>(group.name)) by_name[*number] = &group;
    }
    const auto agrees = [](const auto& named, const auto& status) {
      return named.second->pg_id.value_or(status.first) == status.first;
    };
    if (!std::ranges::equal(by_name, by_id, agrees)) return;
    auto status = by_id.begin();
    for (const auto& [number, group] : by_name) group->pg_id = (status++)->first;
  }

  const PlainData& data_;
  Dump& dump_;
  Texts& texts_;
  std::vector<Entry> entries_;
  bool sizes_all_to_all_ = false;  ///< Whether the version records the true sizes of an all-to-all.
  bool has_hook_ = false;
  std::vector<Frame> frames_;  ///< For each container, what it says if it is a frame.
  std::unordered_map<std::string_view, Id> rows_;
  std::unordered_map<std::string_view, Id> groups_;
  std::unordered_map<std::string_view, Operation> operations_;
  std::set<std::string> unnamed_;  ///< Names for the groups that have only a `pg_id`.
  TextCache<Key> keys_;
  TextCache<Id> dtypes_;
  TextCache<Id> group_cache_;
  TextCache<const Operation*> operation_cache_;
};

}  // namespace

bool looks_like_dump(const Source& source) {
  if (source.text.empty())
    return stem_of(source.file).find_last_of(digits) + 1 == stem_of(source.file).size();
  if (is_pickle(source.text)) return true;
  // A dump that was pasted with a fence or a comment must be refused, or its rank would seem to be gone.
  const bool is_pasted = source.text.starts_with("```") || source.text.starts_with("//");
  if (is_pasted && source.text.find(R"("profiling_name")") != std::string::npos) return true;
  const std::set<std::string> marks{"entries", "pg_config", "comm_lib_version", "nccl_version"};
  return std::ranges::any_of(top_level_keys(source.text, marks),
                             [&](const std::string& key) { return marks.contains(key); });
}

std::optional<Id> rank_in_name(const std::string& path) {
  const std::string stem = stem_of(path);
  // A host's name, a step or a date may stand beside the rank.
  std::size_t begin = stem.rfind("rank");
  if (begin != std::string::npos) begin = stem.find_first_not_of("_-", begin + 4);
  if (begin == std::string::npos || digits.find(stem[begin]) == std::string_view::npos) {
    const std::size_t last = stem.find_last_of(digits);
    if (last == std::string::npos) return std::nullopt;
    begin = stem.find_last_not_of(digits, last) + 1;
  }
  return parse_number<Id>(
      std::string_view(stem).substr(begin, stem.find_first_not_of(digits, begin) - begin));
}

Dump read_dump(Source source, Id rank, Texts& texts) {
  limits::ranks.check(std::uint64_t{rank} + 1, source.file);
  Dump dump{source.file, rank};
  const bool is_pickled = is_pickle(source.text);
  const PlainData data =
      is_pickled ? PlainData::from_pickle(std::move(source)) : PlainData::from_json(source);
  DumpReader(data, dump, texts).run();
  return dump;
}

}  // namespace pipevet::hangs
