// The WAIT_SEND and WAIT_REDUCE_GRAD cells, which the newer releases of PyTorch write and require.

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "schedules/lowering/lowering.h"

namespace pipevet {
namespace {

using ActionSet = std::set<Action::Key>;

ActionSet keys_in(const Row& row, bool (Action::*is_wanted)() const) {
  ActionSet keys;
  for (const Action& action : row) {
    if ((action.*is_wanted)()) keys.insert(action.key());
  }
  return keys;
}

Action wait_for_reduction(const Action& reduction) {
  return Action::of(Action::WAIT_REDUCE_GRAD, reduction.stage);
}

Row with_reduce_waits(const Row& row, bool deferred) {
  const ActionSet written = keys_in(row, &Action::is_wait);
  Row result;
  std::optional<Action> due;
  const auto settle = [&] {
    if (due) result.push_back(*due);
    due.reset();
  };
  for (const Action& action : row) {
    if (action.kind == Action::REDUCE_GRAD) settle();
    result.push_back(action);
    if (action.kind != Action::REDUCE_GRAD || written.contains(wait_for_reduction(action).key())) continue;
    due = wait_for_reduction(action);
    if (!deferred) settle();
  }
  settle();
  return result;
}

/// A stage's backward shows that its activation has arrived, so a wait after it holds nothing up.
Row with_send_waits(const Row& row) {
  const ActionSet written = keys_in(row, &Action::is_wait);
  ActionSet pending;
  Row result;
  const auto settle = [&](const Action& send) {
    if (pending.erase(send.key()) > 0) result.push_back(wait_for(send));
  };
  for (std::size_t i = 0; i < row.size();) {
    const auto cell = cell_at(row, i);
    i += cell.size();
    result.insert(result.end(), cell.begin(), cell.end());
    for (const Action& part : cell) {
      if (part.is_send() && !written.contains(wait_for(part).key())) pending.insert(part.key());
      if (part.is_backward()) settle(Action::of(Action::SEND_F, part.stage, part.mb));
    }
  }
  for (const Action& action : row) settle(action);
  return result;
}

/// A cell that the releases with explicit waits refuse, and why.
using Objection = std::optional<std::pair<Action, std::string>>;

Objection send_without_wait(const Row& row) {
  const ActionSet written = keys_in(row, &Action::is_wait);
  const auto send = std::ranges::find_if(
      row, [&](const Action& a) { return a.is_send() && !written.contains(wait_for(a).key()); });
  if (send == row.end()) return std::nullopt;
  return std::pair(*send, fmt::format("{} has no {}", to_string(*send), to_string(wait_for(*send))));
}

Objection unpaired_reduction(const Row& row) {
  const Action* pending = nullptr;
  for (const Action& action : row) {
    if (action.kind == Action::REDUCE_GRAD && pending != nullptr) break;
    if (action.kind == Action::REDUCE_GRAD) pending = &action;
    if (action.kind != Action::WAIT_REDUCE_GRAD) continue;
    if (pending == nullptr || pending->stage != action.stage) {
      return std::pair(action, to_string(action) + " is not for the reduction that is pending");
    }
    pending = nullptr;
  }
  if (pending == nullptr) return std::nullopt;
  return std::pair(*pending, fmt::format("{} has no {} before the next reduction or the end of its row",
                                         to_string(*pending), to_string(wait_for_reduction(*pending))));
}

Objection unknown_wait(const Row& row) {
  const auto wait = std::ranges::find_if(row, &Action::is_wait);
  if (wait == row.end()) return std::nullopt;
  return std::pair(*wait, fmt::format("there is no {} yet", name(wait->kind)));
}

}  // namespace

void add_reduce_waits(Order& order, bool deferred) {
  for (Row& row : order.rows) row = with_reduce_waits(row, deferred);
}

void add_send_waits(Order& order) {
  for (Row& row : order.rows) row = with_send_waits(row);
}

std::vector<Finding> drop_stray_waits(Order& order) {
  std::vector<Finding> errors;
  for (const Id rank : ids(count(order.rows))) {
    ActionSet pending;
    Row kept;
    for (const Action& action : order.rows[rank]) {
      if (action.is_send()) pending.insert(action.key());
      if (!action.waits_for_send() || pending.erase(awaited_by(action).key()) > 0) {
        kept.push_back(action);
      } else if (errors.empty() || errors.back().rank != rank) {
        const std::string send = to_string(awaited_by(action));
        errors.push_back(finding_at(
            order, rank, action,
            {.message = fmt::format("{} waits for {}, which is not pending there", to_string(action), send),
             .hint = fmt::format("wait once, after {} and in the same row", send)}));
      }
    }
    order.rows[rank] = std::move(kept);
  }
  return errors;
}

std::vector<Finding> check_waits(const Order& order, const TorchRelease* release) {
  // With no release known, a file is held to the newest, which is the one that pip installs.
  const bool explicit_waits = release == nullptr || release->explicit_waits;
  const std::string who =
      release == nullptr ? torch_releases_where(&TorchRelease::explicit_waits) : to_string(*release);
  const Version target = (release == nullptr ? torch_releases().back() : *release).version;
  for (const Id rank : ids(count(order.rows))) {
    const Row& row = order.rows[rank];
    Objection objection = explicit_waits ? send_without_wait(row) : unknown_wait(row);
    if (!objection && explicit_waits) objection = unpaired_reduction(row);
    if (!objection) continue;
    return {finding_at(
        order, rank, objection->first,
        {.severity = release == nullptr ? Severity::warning : Severity::error,
         .message = fmt::format("{} cannot load this file: {}", who, objection->second),
         .hint =
             fmt::format("`pipevet export FILE --to comms-csv --torch {}` writes the waits as that release "
                         "wants them",
                         to_string(target))})};
  }
  return {};
}

}  // namespace pipevet
