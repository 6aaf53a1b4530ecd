#include <fmt/core.h>

#include <algorithm>

#include "schedules/torch/torch.h"

namespace pipevet::torch {
namespace {

/// PyTorch cuts the microbatches into this many rounds of equal size.
Id rounds(Id pp, Id microbatches) { return std::max<Id>(1, microbatches / pp); }

}  // namespace

Order interleaved(const Request& request) {
  const Id pp = request.pp;
  const Id vp = request.vp;
  const Id total = request.microbatches * vp;
  const Id round = request.microbatches / rounds(pp, request.microbatches);

  Order order{.stages = pp * vp, .microbatches = request.microbatches};
  for (const Id rank : ids(pp)) {
    Row& row = order.rows.emplace_back();
    row.reserve(std::size_t{2} * total);
    const auto add = [&](Action::Kind kind, Id k) {
      const Id depth = k / round % vp;
      const Id chunk = kind == Action::F ? depth : vp - 1 - depth;
      row.push_back(Action::of(kind, (chunk * pp) + rank, (k / round / vp * round) + (k % round)));
    };

    const Id warmup = std::min(total, ((vp - 1) * round) + (2 * (pp - 1 - rank)));
    for (const Id k : ids(warmup)) add(Action::F, k);
    for (const Id k : ids(warmup, total)) {
      add(Action::F, k);
      add(Action::B, k - warmup);
    }
    for (const Id k : ids(total - warmup, total)) add(Action::B, k);
  }
  return order;
}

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

}  // namespace pipevet::torch
