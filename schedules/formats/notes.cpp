#include "schedules/formats/notes.h"

#include <fmt/ranges.h>

namespace pipevet {

Finding read_note(JsonText& json, JsonText::Value value) {
  const Place place = json.place_of(value);
  Finding note;
  std::optional<Rule> rule;
  json.fields(value, "a note", [&](std::string_view key, JsonText::Value field) {
    if (JsonText::is_null(field)) return;
    if (key == "rule") {
      rule = rule_named(json.string(field, key));
    } else if (key == "message" || key == "hint") {
      (key == "hint" ? note.hint : note.message) = json.string(field, key);
    } else if (key == "rank" || key == "step") {
      (key == "rank" ? note.rank : note.step) = json.index(field, key);
    } else if (key == "factor") {
      note.factor = json.number(field, key);
    } else if (key == "at") {
      move_to(note, json.string(field, key));
    } else if (key == "details") {
      json.elements(field, key, [&](auto line) { note.details.emplace_back(json.string(line, key)); });
    } else {
      json.verbatim(field);
    }
  });
  if (!rule || note.message.empty()) json.fail(place, "a note has a `message`, and the name of a `rule`");
  note.rule = *rule;
  if (rule == Rule::undecided || rule == Rule::ignored_input) note.severity = Severity::warning;
  return note;
}

void write_note(const Finding& note, Output& out) {
  out.print(R"({{"rule":"{}","message":{})", name(note.rule), json_string(note.message));
  if (note.rank != none) out.print(R"(,"rank":{})", note.rank);
  if (note.step != none) out.print(R"(,"step":{})", note.step);
  if (!note.file.empty()) out.print(R"(,"at":{})", json_string(locate(note.file, note.place)));
  if (!note.hint.empty()) out.print(R"(,"hint":{})", json_string(note.hint));
  if (note.factor) out.print(R"(,"factor":{})", *note.factor);
  out.print(R"(,"details":[{}]}})", fmt::join(std::views::transform(note.details, json_string), ","));
}

Values read_values(JsonText& json, JsonText::Value value) {
  Values values;
  json.fields(value, "values", [&](std::string_view key, JsonText::Value field) {
    if (JsonText::is_null(field)) return;
    if (key == "checked" || key == "compared") {
      (key == "checked" ? values.checked : values.compared) = json.index(field, key);
    } else if (key == "factor" || key == "largest_error") {
      (key == "factor" ? values.factor : values.largest_error) = json.number(field, key);
    } else if (key == "stopped_after") {
      values.stopped_after = json.index(field, key);
    } else if (key == "findings") {
      json.elements(field, key, [&](auto note) { values.findings.push_back(read_note(json, note)); });
    } else {
      json.verbatim(field);
    }
  });
  return values;
}

void write_values(const Values& values, Output& out) {
  out.print(R"({{"checked":{},"factor":{},"compared":{},"largest_error":{},"stopped_after":{},"findings":[)",
            values.checked, values.factor, values.compared, values.largest_error, values.stopped_after);
  for (const Finding& finding : values.findings) {
    if (&finding != values.findings.data()) out.write(",\n ");
    write_note(finding, out);
  }
  out.write("]}");
}

}  // namespace pipevet
