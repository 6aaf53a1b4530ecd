// The schedules that give each rank every pp-th stage.

#include <fmt/core.h>

#include <algorithm>

#include "schedules/families/diagram.h"
#include "schedules/families/torch/torch.h"

namespace pipevet::torch {
namespace {

/// PyTorch cuts the microbatches into this many rounds of equal size.
Id rounds(Id pp, Id microbatches) { return std::max<Id>(1, microbatches / pp); }

/// Forwards take a round from each chunk in turn, and backwards the same from the last chunk down.
/// With `split`, the backwards are I, and rank r runs each W r backwards late.
Order in_rounds(const Request& request, bool split) {
  const Id pp = request.pp;
  const Id vp = request.vp;
  const Id total = request.microbatches * vp;
  const Id round = request.microbatches / rounds(pp, request.microbatches);
  const ExtraWarmup extra = ExtraWarmup::of(request);

  Order order{.stages = pp * vp, .microbatches = request.microbatches};
  for (const Id rank : ids(pp)) {
    Diagram d(Placement::looped, pp, vp, rank);
    const auto forward = [&](Id k) { d.add(Action::F, k / round % vp); };
    const auto backward = [&](Id k) {
      d.add(split ? Action::I : Action::B, vp - 1 - (k / round % vp));
      if (split && k >= rank) d.add_weight();
    };

    const Id usual = ((vp - 1) * round) + ((split ? 1 : 2) * (pp - 1 - rank));
    const auto warmup = static_cast<Id>(std::min<std::uint64_t>(total, usual + extra.forwards(pp, rank)));
    for (const Id k : ids(warmup)) forward(k);
    for (const Id k : ids(warmup, total)) {
      forward(k);
      backward(k - warmup);
    }
    for (const Id k : ids(total - warmup, total)) backward(k);
    if (split) d.repeat(std::min(rank, total), "W");
    order.rows.push_back(std::move(d).row());
  }
  return order;
}

}  // namespace

Order interleaved(const Request& request) { return in_rounds(request, false); }
Order interleaved_zero_bubble(const Request& request) { return in_rounds(request, true); }

std::vector<Refusal> interleaved_refusals(const Request& request) {
  const auto accepted = [&](Id m) { return m % rounds(request.pp, m) == 0; };
  const Id m = request.microbatches;
  if (accepted(m)) return {};
  Id fewer = m;
  Id more = m;
  while (!accepted(fewer)) --fewer;
  while (!accepted(more)) ++more;
  return {{fmt::format("PyTorch cuts {} microbatches on {} ranks into {} rounds, and needs them to be equal",
                       m, request.pp, rounds(request.pp, m)),
           {{"microbatches", std::to_string(fewer)}, {"microbatches", std::to_string(more)}}}};
}

/// Equal rounds of more than pp microbatches need fewer than pp rounds.
std::optional<Period> interleaved_period(const Request& request) {
  if (!lowers_periodically(request)) return std::nullopt;
  Period period = Period::of_groups(request.pp);
  period.regular_from = (request.pp * request.pp) + request.pp;
  return period;
}

Order looped_bfs(const Request& request) {
  Order order{.stages = request.pp * request.vp, .microbatches = request.microbatches};
  for (const Id rank : ids(request.pp)) {
    Row& row = order.rows.emplace_back();
    for (const Id chunk : ids(request.vp)) {
      const Id stage = stage_at(Placement::looped, request.pp, rank, chunk);
      for (const Id mb : ids(request.microbatches)) row.push_back(Action::of(Action::F, stage, mb));
    }
    for (const Id i : std::views::reverse(ids(count(row)))) {
      row.push_back(Action::of(Action::B, row[i].stage, row[i].mb));
    }
  }
  return order;
}

}  // namespace pipevet::torch
