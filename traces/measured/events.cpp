#include "traces/measured/events.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "schedules/base/text.h"
#include "schedules/formats/json_text.h"

namespace pipevet::measured {
namespace {

constexpr auto numbered_arguments =
    std::to_array<std::pair<std::string_view, std::int64_t Event::*>>({{"Sequence number", &Event::sequence},
                                                                       {"step", &Event::step},
                                                                       {"model_chunk", &Event::chunk},
                                                                       {"mb_id", &Event::mb}});

bool is_passed_over(const Event& event) {
  if (event.category != "cpu_op") return event.category == "python_function";
  return event.sequence < 0 && event.group.empty() && !event.name.starts_with("c10d::") &&
         !event.name.starts_with("autograd::engine");
}

class EventReader {
 public:
  explicit EventReader(const Source& source)
      : events_{source.file}, json_(source.text, source.file), is_list_(trim(source.text).starts_with('[')) {}

  Events read() && {
    json_.document([&](Value root) {
      if (is_list_) return json_.elements(root, "a trace", [&](Value event) { read_event(event); });
      json_.fields(root, "a trace", [&](std::string_view key, Value value) {
        if (key == "traceEvents") json_.elements(value, key, [&](Value event) { read_event(event); });
        if (key == "baseTimeNanoseconds") base_ns_ = json_.integer(value, key);
        if (key != "distributedInfo") return;
        json_.fields(value, key, [&](std::string_view inner, Value field) {
          if (inner == "rank") events_.rank = json_.index(field, inner);
          if (inner == "pg_config" && !JsonText::is_null(field))
            json_.elements(field, inner, [&](Value group) { read_group(group); });
        });
      });
    });
    // A double holds the milliseconds of a day to well under a microsecond, and those since 1970 to a
    // quarter.
    const double base = static_cast<double>(base_ns_) / 1e6;
    for (std::vector<Event>* events : {&events_.all, &events_.operators}) {
      for (Event& event : *events) event.span = {event.span.start + base, event.span.end + base};
      std::ranges::stable_sort(*events, {}, [](const Event& event) { return event.span.start; });
    }
    return std::move(events_);
  }

 private:
  using Value = JsonText::Value;

  /// Some writers put a number in quotes.
  double number(Value value) { return parse_number<double>(unquoted(value)).value_or(NAN); }
  /// Other tools use the same keys for values of other types.
  std::int64_t whole(Value value) { return parse_number<std::int64_t>(unquoted(value)).value_or(-1); }

  std::string unquoted(Value value) {
    std::string text = json_.verbatim(value);
    std::erase(text, '"');
    return text;
  }

  void read_group(Value object) {
    ProcessGroup& group = events_.groups.emplace_back();
    json_.fields(object, "a process group", [&](std::string_view key, Value value) {
      if (key == "pg_desc") group.description = json_.string(value, key);
      if (key == "ranks")
        json_.elements(value, key, [&](Value rank) { group.ranks.push_back(json_.index(rank, key)); });
    });
  }

  void read_event(Value object) {
    Event event;
    std::string given_name;
    bool complete = false;
    double start = NAN;
    double length = NAN;
    double process = NAN;  // A profiler gives some of its tracks a name as their `pid`.
    const Place place = json_.place_of(object);
    json_.fields(object, "an event", [&](std::string_view key, Value value) {
      if (key == "ph") complete = json_.string(value, key) == "X";
      if (key == "name") event.name = json_.string(value, key);
      if (key == "cat") event.category = json_.string(value, key);
      if (key == "ts") start = number(value);
      if (key == "dur") length = number(value);
      if (key == "pid") process = number(value);
      if (key == "tid") event.thread = std::max<std::int64_t>(whole(value), 0);
      if (key == "args" && !JsonText::is_null(value)) read_arguments(value, event, given_name);
    });
    const bool numbered = process >= 0 && process < none;
    event.process = numbered ? static_cast<Id>(process) : 0;
    if (event.name == "thread_name") events_.threads[{event.process, event.thread}] = std::move(given_name);
    if (!complete || is_passed_over(event)) return;
    event.span = span_of(event, start, length, place);
    if (event.is_pass && !numbered) json_.fail(place, "a pass needs a number as its `pid`");
    (event.category == "cpu_op" ? events_.operators : events_.all).push_back(std::move(event));
  }

  /// In milliseconds, from an event's `ts` and `dur`.
  Span span_of(const Event& event, double start, double length, Place place) {
    // NDTimeline shortens a collective by its wait for other ranks, whose clocks may differ.
    if (event.name == event.category && event.step >= 0 && event.mb < 0) length = std::max(length, 0.0);
    const bool sensible = std::abs(start) < 1e17 && length >= 0 && length < 1e15;
    if (!sensible) json_.fail(place, "a complete event needs a `ts`, and a `dur` from 0 up");
    return {start / 1e3, (start + length) / 1e3};
  }

  void read_arguments(Value arguments, Event& event, std::string& given_name) {
    json_.fields(arguments, "args", [&](std::string_view key, Value value) {
      if (key == "correlation") event.correlation = json_.integer(value, key);
      if (key == "half_of") event.half_of = json_.string(value, key);
      if (key == "name") given_name = unquoted(value);
      if (key == "Process Group Description") event.group = unquoted(value);
      for (const auto& [known, field] : numbered_arguments) {
        if (key == known) event.*field = whole(value);
      }
      if (key == "stuck") {
        json_.fail(json_.place_of(value), "this trace is of a run that hangs, so it has no step to compare");
      }
      event.is_pass = event.is_pass || key == "stage";
    });
  }

  Events events_;
  JsonText json_;
  bool is_list_;
  std::int64_t base_ns_ = 0;
};

}  // namespace

Events read_events(const Source& source) { return EventReader(source).read(); }

bool is_message(std::string_view cell) {
  if (cell.find("WAIT_") != std::string_view::npos) return false;
  return cell.find("SEND_") != std::string_view::npos || cell.find("RECV_") != std::string_view::npos;
}

}  // namespace pipevet::measured
