#include "sim/tensor/proof/cases.h"

#include <fmt/core.h>

#include <algorithm>

#include "schedules/text.h"

namespace pipevet::tensor {

// Two cases may or may not fall on the same rank, so with two, more than their numbers matters.
Assignments::Assignments(const Header& header) : header_(header), symmetric_(header.cases.size() == 1) {
  for (const Case& each : header.cases) {
    flags_.emplace_back(header.sizes.given(size_of(each.axes)).numerator());
    all_.resize(all_.size() + flags_.back().size());
  }
}

void Assignments::spread() {
  auto flag = all_.begin();
  for (std::vector<bool>& own : flags_) {
    for (auto&& bit : own) bit = *flag++ != 0;
  }
}

bool Assignments::next() {
  // Some rank always has the rows, and some expert the tokens.
  const auto everywhere = [](const std::vector<bool>& own) { return std::ranges::count(own, false) == 0; };
  while (true) {
    // Past the last order of these flags comes the first again, to which one more is added.
    if (symmetric_ || !std::ranges::prev_permutation(all_).found) {
      const auto unset = std::ranges::find(all_, 0);
      if (unset == all_.end()) return false;
      *unset = 1;
    }
    spread();
    if (std::ranges::none_of(flags_, everywhere)) return true;
  }
}

bool Assignments::tell_ranks_apart() {
  const bool skipped = symmetric_ && std::ranges::count(all_, 1) > 1;
  symmetric_ = false;
  if (!skipped) return false;
  std::ranges::fill(all_, 0);
  spread();
  return true;
}

std::string Assignments::describe(const Block& block) const {
  std::vector<std::string> clauses;
  for (const Id i : ids(count(flags_))) {
    std::vector<std::string> ranks;
    for (const Id rank : ids(count(flags_[i]))) {
      if (flags_[i][rank]) ranks.push_back(std::to_string(rank));
    }
    if (ranks.empty()) continue;
    const Case& holds = header_.cases[i];
    clauses.push_back(fmt::format("{} holds on {} {} {}", block.cite(holds.term),
                                  text(header_.sizes, holds.axes), ranks.size() == 1 ? "rank" : "ranks",
                                  enumerate(ranks, "and")));
  }
  return enumerate(clauses, "and");
}

}  // namespace pipevet::tensor
