// What the capture of a program saw for itself.

#include <algorithm>
#include <map>
#include <tuple>

#include "schedules/base/text.h"
#include "sim/verify/rules.h"

namespace pipevet {

void report_notes(const Program& program, Findings& findings) {
  // Ranks run the same code, and so tend to meet the same end.
  std::map<std::tuple<std::string_view, Id, std::string_view>, Id> first_of;
  std::vector<std::pair<const Finding*, Id>> distinct;
  for (const Finding& note : program.capture.notes) {
    // Each rank names its own GPU.
    const std::string_view words = note.rule == Rule::device ? name(note.rule) : note.message;
    const auto [entry, is_new] = first_of.try_emplace({note.file, note.place.line, words}, count(distinct));
    if (is_new) {
      distinct.emplace_back(&note, 0);
    } else {
      ++distinct[entry->second].second;
    }
  }
  for (const auto& [first, others] : distinct) {
    Finding note = *first;
    if (note.rank != none) {
      const std::string more = others == 0 ? "" : ", and " + plural(others, "other");
      note.details.insert(note.details.begin(), "on rank " + std::to_string(note.rank) + more);
    }
    findings.add(std::move(note));
  }
}

void report_values(const Program& program, Findings& findings) {
  if (!program.capture.values || findings.total(Severity::error) > 0) return;
  for (const Finding& finding : program.capture.values->findings) findings.add(finding);
}

}  // namespace pipevet
