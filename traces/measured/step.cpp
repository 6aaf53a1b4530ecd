#include "traces/measured/step.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "schedules/families/megatron/megatron.h"
#include "schedules/lowering/lowering.h"
#include "sim/verify/verify.h"

namespace pipevet::measured {
namespace {

/// Megatron's program for the sizes of an order, with its usual options, if it takes those sizes.
std::optional<Program> megatrons_program(const Order& order) {
  const Id pp = count(order.rows);
  const bool interleaved = order.stages > pp;
  const megatron::Settings settings{.pp = pp,
                                    .vp = std::max<Id>(order.stages / pp, 1),
                                    .microbatches = order.microbatches,
                                    .group = pp,
                                    .interleaved = interleaved,
                                    .overlap = interleaved,
                                    .batched = !interleaved};
  if (!megatron::refusals_of(settings, {}).empty()) return std::nullopt;
  return megatron::program_of(settings);
}

bool runs_in_order(const Program& program, const Order& order) {
  return std::ranges::equal(passes_of(program).rows, order.rows, [](const Row& a, const Row& b) {
    return std::ranges::equal(a, b, {}, &Action::key, &Action::key);
  });
}

/// The program that a recording ran. If it lists no sends and receives, and its framework's are not known,
/// nothing is assumed of them, and the program is ideal.
BuiltProgram schedule_of(const Recording& recording, Order& order) {
  std::string csv;
  for (const RankRecording& rank : recording.ranks) {
    for (const TimedCell& cell : rank.cells) {
      if (cell.name.find_first_of(",\r\n") != std::string::npos) {
        throw InvalidInput(quote(cell.name) + " is not an action", rank.file);
      }
    }
    csv += fmt::format("{}\n", fmt::join(std::views::transform(rank.cells, &TimedCell::name), ","));
  }
  try {
    std::vector<Finding> ignored;
    order = read_csv({csv, ""}, ignored);
  } catch (const InvalidInput& error) {
    throw InvalidInput(error.what(), recording.ranks.at(std::max<Id>(error.place().line, 1) - 1).file);
  }
  order.forward_only = std::ranges::none_of(order.rows | std::views::join, &Action::is_backward);
  BuiltProgram schedule = lower(order, order.has_messages() ? Lowering::torch : Lowering::ideal);
  for (const Finding& finding : verify(schedule).findings.listed()) {
    const bool partial =
        finding.rule <= Rule::missing_pass || finding.rule == Rule::unmatched_p2p || !schedule.program;
    if (!partial || finding.severity != Severity::error) continue;
    throw InvalidInput(
        "these traces are not one whole step of one pipeline, which takes one from each pipeline rank: " +
        finding.message);
  }
  std::optional<Program> known =
      recording.ranks.front().runs_megatron ? megatrons_program(order) : recording.program;
  if (known && runs_in_order(*known, order)) return {std::move(known)};
  return schedule;
}

/// The milliseconds to add to each rank's clock so that no tensor is read before it is made. Where one would
/// be, the quickest transfer is taken to last as long in both directions.
std::vector<double> clock_shifts(const MeasuredIteration& measured) {
  std::map<std::pair<Id, Id>, double> quickest;
  for (const MeasuredTransfer& transfer : measured.transfers) {
    const TimedStep& from = measured.steps[transfer.from];
    const TimedStep& to = measured.steps[transfer.to];
    double& least = quickest.try_emplace({from.rank, to.rank}, never).first->second;
    // A combined step sends one of its results before it ends.
    const bool combined = measured.program().steps[from.step].op == Op::FB;
    least = std::min(least, to.span.start - (combined ? from.span.start : from.span.end));
  }
  std::vector<double> shifts(measured.recorded_ranks.size());
  for (const Id rank : ids(1, count(shifts))) {
    const double onward = quickest.try_emplace({rank - 1, rank}, never).first->second;
    const double back = quickest.try_emplace({rank, rank - 1}, never).first->second;
    const bool both = onward != never && back != never;
    const double shift = both ? (back - onward) / 2 : std::max(-onward, 0.0);
    // If the two add up to less than nothing, the passes overlap for a reason that no clock explains.
    shifts[rank] = shifts[rank - 1] + (std::min(onward, back) < 0 && onward + back >= 0 ? shift : 0);
  }
  return shifts;
}

Replica replica_of(const std::vector<RankRecording>& ranks) {
  const auto numbers = std::views::transform(ranks, &RankRecording::rank);
  return {ranks.front().replica, {numbers.begin(), numbers.end()}};
}

void add_steps(const Recording& recording, const Order& order, const PassIndex& passes,
               MeasuredIteration& measured) {
  const Program& program = measured.program();
  for (const Id rank : ids(count(order.rows))) {
    for (const Action& action : order.rows[rank]) {
      if (!action.is_pass()) continue;
      const Id step = program.passes[passes.at(action.stage, action.mb, 0).first(action.op())].step;
      TimedStep* before =
          measured.steps.empty() || measured.steps.back().rank != rank ? nullptr : &measured.steps.back();
      if (before != nullptr && before->step == step) continue;
      const TimedCell& cell = recording.ranks[rank].cells[action.column - 1];
      if (before != nullptr) before->overhead = std::max(cell.ready - before->span.end, 0.0);
      measured.steps.push_back({step, rank, cell.span, cell.ready});
      for (const Id i : ids(count(measured.replicas))) {
        const RankRecording& own = (i == 0 ? recording.ranks : recording.others[i - 1])[rank];
        measured.replicas[i].lengths.push_back(own.cells[action.column - 1].span.length());
      }
    }
  }
}

void add_transfers(const PassIndex& passes, MeasuredIteration& measured) {
  const Program& program = measured.program();
  const auto row_of = [&](Id pass) {
    const auto found =
        std::ranges::lower_bound(measured.steps, program.passes[pass].step, {}, &TimedStep::step);
    return static_cast<Id>(found - measured.steps.begin());
  };
  for (const Id reader : ids(count(program.passes))) {
    const auto wanted = wanted_by(program, program.passes[reader]);
    if (!wanted || passes.maker(*wanted) == none) continue;
    const MeasuredTransfer transfer{row_of(passes.maker(*wanted)), row_of(reader), reader};
    if (measured.steps[transfer.from].rank != measured.steps[transfer.to].rank) {
      measured.transfers.push_back(transfer);
    }
  }
}

void time_transfers(const Recording& recording, const std::vector<double>& shifts,
                    MeasuredIteration& measured) {
  for (MeasuredTransfer& transfer : measured.transfers) {
    const TimedStep& from = measured.steps[transfer.from];
    const TimedStep& to = measured.steps[transfer.to];
    const auto post = [&](Id rank, const Action& message, double otherwise) {
      const auto& posts = recording.ranks[rank].posts;
      const auto found = posts.find(to_string(message));
      return found == posts.end() ? otherwise : found->second + shifts[rank];
    };
    const Action receive = receive_of(Action::of(measured.program().passes[transfer.reader]));
    transfer.sent = post(from.rank, partner_of(receive), from.span.end);
    transfer.posted = post(to.rank, receive, 0);
  }
}

/// Blames each wait on the last message that held its rank, and so sets `send_delay`, `idle` and `transit`.
void attribute_waits(MeasuredIteration& measured) {
  const auto met = [](const MeasuredTransfer& transfer) { return std::max(transfer.sent, transfer.posted); };
  std::vector<std::multimap<double, const MeasuredTransfer*>> meetings(measured.recorded_ranks.size());
  for (const MeasuredTransfer& transfer : measured.transfers) {
    for (const Id row : {transfer.from, transfer.to}) {
      meetings[measured.steps[row].rank].emplace(met(transfer), &transfer);
    }
  }
  for (MeasuredTransfer& transfer : measured.transfers) {
    const auto last_other = [&](Id rank, double until) {
      auto after = meetings[rank].upper_bound(until);
      if (after != meetings[rank].begin() && std::prev(after)->second == &transfer) --after;
      return after == meetings[rank].begin() ? 0 : std::prev(after)->first;
    };
    const TimedStep& from = measured.steps[transfer.from];
    const TimedStep& to = measured.steps[transfer.to];
    const double free = std::max(to.ready, last_other(to.rank, to.span.start));
    transfer.send_delay = transfer.sent - std::max(from.span.end, last_other(from.rank, transfer.sent));
    transfer.idle = to.span.start - free;
    const double transit = to.span.start - met(transfer);
    if (to.span.start > to.ready && transfer.idle >= transit / 2) transfer.transit = std::max(transit, 0.0);
  }
}

}  // namespace

MeasuredIteration::MeasuredIteration(const Recording& recording) {
  Order order;
  schedule = schedule_of(recording, order);
  schedule.findings = recording.findings;
  replicas.push_back(replica_of(recording.ranks));
  std::ranges::transform(recording.others, std::back_inserter(replicas), replica_of);
  recorded_ranks = replicas.front().recorded_ranks;
  const PassIndex passes(program());
  add_steps(recording, order, passes, *this);
  add_transfers(passes, *this);

  std::vector<double> shifts = clock_shifts(*this);
  if (const auto [least, most] = std::ranges::minmax(shifts); most > least) {
    schedule.findings.push_back({Rule::ignored_input, Severity::warning,
                                 fmt::format("the ranks' clocks disagree, and were moved by up to {:.3g} ms "
                                             "so that no tensor arrives before it is made",
                                             most - least)});
  }
  double origin = never;
  for (const TimedStep& timed : steps) origin = std::min(origin, timed.span.start + shifts[timed.rank]);
  for (double& shift : shifts) shift -= origin;
  for (TimedStep& timed : steps) {
    for (double* time : {&timed.span.start, &timed.span.end, &timed.ready}) *time += shifts[timed.rank];
    makespan = std::max(makespan, timed.span.end);
  }
  time_transfers(recording, shifts, *this);
  attribute_waits(*this);
}

std::vector<std::vector<Id>> MeasuredIteration::rows_by_kind() const {
  std::map<std::pair<Id, Op>, std::vector<Id>> groups;
  for (const Id row : ids(count(steps))) {
    const Step& own = program().steps[steps[row].step];
    groups[{program().passes[own.arg].stage, own.op}].push_back(row);
  }
  return {std::views::values(groups).begin(), std::views::values(groups).end()};
}

double quantile(std::vector<double> values, double share) {
  if (values.empty()) return 0;
  const auto middle =
      values.begin() + static_cast<std::ptrdiff_t>(share * static_cast<double>(values.size() - 1));
  std::ranges::nth_element(values, middle);
  return *middle;
}

}  // namespace pipevet::measured
