#include "tests/traces/hangs/recorder.h"

#include <fmt/ranges.h>

#include "schedules/base/text.h"
#include "traces/hangs/reading/dump.h"

namespace pipevet::test {
namespace {

using nlohmann::json;

void append_bytes(std::string& bytes, std::uint64_t number, int size) {
  for (int i = 0; i < size; ++i, number >>= 8U) bytes += static_cast<char>(number & 0xffU);
}

// NOLINTNEXTLINE(misc-no-recursion): a dump is a few levels deep.
void append_pickled(std::string& bytes, const json& value) {
  if (value.is_string()) {
    bytes += 'X';
    append_bytes(bytes, value.get_ref<const std::string&>().size(), 4);
    bytes += value.get_ref<const std::string&>();
  } else if (value.is_number()) {
    bytes += "\x8a\x08";
    append_bytes(bytes, value.get<std::uint64_t>(), 8);
  } else if (value.is_boolean()) {
    bytes += value.get<bool>() ? '\x88' : '\x89';
  } else if (value.is_array()) {
    bytes += "](";
    for (const json& item : value) append_pickled(bytes, item);
    bytes += 'e';
  } else if (value.is_object()) {
    // PyTorch writes the entries last.
    bytes += "}(";
    for (const bool is_entries : {false, true}) {
      for (const auto& field : value.items()) {
        if ((field.key() == "entries") != is_entries) continue;
        append_pickled(bytes, field.key());
        append_pickled(bytes, field.value());
      }
    }
    bytes += 'u';
  } else {
    bytes += 'N';
  }
}

void set_tensor(json& entry, std::int64_t size, const std::string& dtype) {
  entry["input_sizes"] = entry["output_sizes"] = json::array({json::array({size})});
  entry["input_dtypes"] = entry["output_dtypes"] = json::array({dtype});
}

void record_launch(Recorder& recorder, std::string_view launch) {
  std::string state = "completed";
  if (launch.starts_with('?') || launch.starts_with('!')) {
    state = launch.starts_with('?') ? "scheduled" : "started";
    launch.remove_prefix(1);
  }
  std::vector<Recorder::Op> ops;
  Id group = 0;
  for (const std::string_view op : split(launch, ',')) {
    if (op.empty()) continue;
    const std::vector<std::string_view> words = split(op, ' ');
    const auto number = [&](std::size_t i) {
      return i < words.size() ? parse_number<Id>(words[i]).value_or(0) : 8;
    };
    group = number(1);
    if (words[0] != "send" && words[0] != "recv")
      return recorder.collective(group, std::string(words[0]), state, number(2));
    ops.push_back({words[0] == "send", number(2), number(3)});
  }
  recorder.p2p(group, ops, contains(launch, ","), state);
}

}  // namespace

json& Recorder::add(Id group, const std::string& name, const std::string& state) {
  const Counters& counters = counters_[group];
  return entries_.emplace_back(
      json{{"record_id", entries_.size()},
           {"pg_id", group},
           {"process_group", json::array({std::to_string(group), fmt::format("g{}", group)})},
           {"collective_seq_id", counters.collectives},
           {"p2p_seq_id", counters.p2p},
           {"profiling_name", "nccl:" + name},
           {"state", state},
           {"retired", state == "completed"}});
}

void Recorder::enqueue(Id group, std::int64_t number, const std::string& state) {
  counters_[group].enqueued = number;
  if (state == "completed") counters_[group].completed = number;
}

void Recorder::collective(Id group, const std::string& name, const std::string& state, std::int64_t size,
                          const std::string& dtype) {
  enqueue(group, ++counters_[group].collectives, state);
  set_tensor(add(group, name, state), size, dtype);
}

void Recorder::p2p(Id group, const std::vector<Op>& ops, bool batched, const std::string& state) {
  enqueue(group, ++counters_[group].p2p, state);
  const auto index = [&](Id rank) {
    return std::ranges::find(groups_[group], rank) - groups_[group].begin();
  };
  for (const Op& op : ops) {
    const std::string name = fmt::format("{} {}{}{}", op.is_send ? "send" : "recv", index(rank_),
                                         op.is_send ? "->" : "<-", index(op.peer));
    set_tensor(add(group, name, batched ? "scheduled" : state), op.size, "Float");
  }
  if (batched) add(group, "coalesced", state);
}

json Recorder::dump(std::size_t ring, bool only_active) const {
  json whole{{"version", "2.10"},
             {"pg_config", json::object()},
             {"pg_status", json::object()},
             {"entries", json::array()}};
  for (const auto& [group, counters] : counters_) {
    const std::string name = std::to_string(group);
    whole["pg_config"][name] = {{"name", name},
                                {"desc", "g" + name},
                                {"ranks", fmt::format("[{}]", fmt::join(groups_[group], ", "))}};
    whole["pg_status"][name] = {{"last_enqueued_collective", counters.enqueued},
                                {"last_completed_collective", counters.completed}};
  }
  for (const json& entry : std::span(entries_).last(std::min(ring, entries_.size()))) {
    if (!only_active || entry["state"] != "completed") whole["entries"].push_back(entry);
  }
  return whole;
}

std::vector<json> dumps_of(const std::vector<std::vector<Id>>& groups,
                           const std::vector<std::string>& ranks) {
  std::vector<json> dumps;
  for (const std::string& launches : ranks) {
    Recorder recorder(count(dumps), groups);
    for (const std::string_view launch : split(launches, ';')) {
      if (!launch.empty()) record_launch(recorder, launch);
    }
    dumps.push_back(recorder.dump());
  }
  return dumps;
}

std::string pickled(const json& value) {
  std::string bytes = "\x80\x02";
  append_pickled(bytes, value);
  return bytes + '.';
}

hangs::Observation observed(const std::vector<std::string>& files) {
  hangs::Texts texts;
  std::vector<hangs::Dump> dumps;
  for (const Id rank : ids(count(files))) {
    if (files[rank] != "-")
      dumps.push_back(hangs::read_dump({files[rank], fmt::format("rank_{}", rank)}, rank, texts));
  }
  return hangs::join_dumps(std::move(dumps), texts);
}

hangs::Explanation explained(const std::vector<json>& dumps) {
  std::vector<std::string> files;
  files.reserve(dumps.size());
  for (const json& dump : dumps) files.push_back(dump.is_null() ? "-" : pickled(dump));
  return hangs::explain_hang(observed(files));
}

std::string told(const hangs::Explanation& explanation) {
  std::string text;
  for (const Finding& f : explanation.findings.listed()) {
    text += fmt::format("{}: {}\n{}\n{}\n", name(f.rule), f.message, fmt::join(f.details, "\n"), f.hint);
  }
  return text;
}

}  // namespace pipevet::test
