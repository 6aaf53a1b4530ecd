#include "sim/verify/findings.h"

#include <algorithm>
#include <array>

namespace pipevet {

std::string_view name(Verdict verdict) {
  constexpr std::array names{"ok", "fault", "invalid", "undecided"};
  return names.at(static_cast<std::size_t>(verdict));
}

void point_at(Finding& finding, const Program& program, Id step) {
  finding.rank = program.rank_of(step);
  finding.step = program.index_of(step);
  finding.place = program.place_of(step);
  move_to(finding, program.site_of(step));
}

Verdict Findings::verdict() const {
  if (total(Severity::error) > 0) return Verdict::fault;
  return ranks_.contains({Severity::warning, Rule::undecided}) ? Verdict::undecided : Verdict::ok;
}

bool Findings::repeats_line(Kind kind, const Program& program, Id step) {
  const std::string_view site = program.site_of(step);
  if (!program.capture.values || site.empty() || lines_.emplace(kind, site).second) return false;
  ++omitted_[kind];
  return true;
}

bool Findings::admit(Kind kind, Id rank) {
  // A slip inside a loop repeats for every microbatch, and must not crowd out the other ranks' faults.
  // Assertions, and warnings of other runtimes, are few and never repeat, so each is kept.
  constexpr std::size_t most_of_a_rule = 10;
  constexpr std::ptrdiff_t most_on_a_rank = 3;
  std::vector<Id>& ranks = ranks_[kind];
  const bool full =
      ranks.size() >= most_of_a_rule || (rank != none && std::ranges::count(ranks, rank) >= most_on_a_rank);
  if (full && kind.second != Rule::assertion && kind != Kind{Severity::warning, Rule::deadlock}) {
    ++omitted_[kind];
    return false;
  }
  ranks.push_back(rank);
  return true;
}

void Findings::add(Finding finding) {
  if (admit({finding.severity, finding.rule}, finding.rank)) kept_.push_back(std::move(finding));
}

void Findings::add_to_hang(std::string_view line) {
  const auto hang = std::ranges::find_if(
      kept_, [](const Finding& f) { return f.rule == Rule::deadlock || f.rule == Rule::unmatched_p2p; });
  if (hang != kept_.end()) hang->details.emplace_back(line);
}

void Findings::hint_for_messages(const std::string& hint) {
  for (const Rule rule : {Rule::duplicate_pass, Rule::missing_pass, Rule::pass_order}) {
    if (ranks_.contains({Severity::error, rule})) return;
  }
  for (Finding& f : kept_) {
    if (f.rule == Rule::deadlock || f.rule == Rule::wrong_tensor) f.hint = hint;
  }
}

std::vector<Finding> Findings::listed() const {
  std::vector<Finding> sorted = kept_;
  std::ranges::stable_sort(
      sorted, {}, [](const Finding& f) { return std::tuple(f.severity, f.rule != Rule::undecided, f.rule); });
  return sorted;
}

std::uint64_t Findings::total(Severity severity) const {
  auto sum = static_cast<std::uint64_t>(std::ranges::count(kept_, severity, &Finding::severity));
  for (const auto& [kind, number] : omitted_) sum += kind.first == severity ? number : 0;
  return sum;
}

}  // namespace pipevet
