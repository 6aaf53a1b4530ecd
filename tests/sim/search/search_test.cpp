#include "sim/search/search.h"

#include <fmt/core.h>

#include "schedules/base/text.h"
#include "schedules/lowering/lowering.h"
#include "sim/search/bound.h"
#include "sim/search/greedy.h"
#include "sim/search/local_search.h"
#include "sim/search/periodic.h"
#include "tests/sim/search/enumeration.h"
#include "tests/support.h"

namespace pipevet::test {
namespace {

using search::Problem;
using search::Random;

constexpr std::array runtimes{"torch-lazy",
                              "torch-eager",
                              "torch-per-direction",
                              "torch-per-edge",
                              "torch-lazy,blocking",
                              "torch-lazy,buffered",
                              "torch-eager,ordered-launch",
                              "torch-lazy,ordered-launch,buffered",
                              "torch-eager,blocking,buffered"};

struct Case {
  Request sizes;
  std::string cost;
  Id limit;

  CostTable table() const { return {cost, sizes.pp * sizes.vp}; }
  Problem problem() const { return search::problem_of(sizes, table(), limit); }
  std::string text() const {
    return fmt::format("{} --cost {} --max-activations {}", sizes.flags(), cost, limit);
  }
  Outcome timed(const Order& order, Lowering lowering, const char* runtime = "torch-lazy") const {
    return run(lower(order, lowering), {.runtime = runtime, .cost = cost});
  }
};

/// Whole costs that differ by stage. Some are 0.
Case random_case(Id pp, Id vp, Id microbatches, Id limit, Random& random) {
  std::string cost = fmt::format("p2p={}", random.below(5));
  for (const Id stage : ids(pp * vp)) {
    for (const char kind : {'F', 'I', 'W'}) cost += fmt::format(",{}@{}={}", kind, stage, random.below(10));
  }
  return {{"", pp, vp, microbatches}, cost, limit};
}

Case any_case(Random& random) {
  const Id pp = 1 + random.below(5);
  const Id vp = 1 + random.below(5);
  const Id microbatches = 1 + random.below(9);
  return random_case(pp, vp, microbatches, vp + random.below(2 * pp * vp), random);
}

Id peak_of(const Summary& summary) {
  return static_cast<Id>(
      std::ranges::max(summary.ranks, {}, &RankSummary::peak_activations).peak_activations);
}

TEST_CASE("on tiny cases the search finds the best of all orders, and no order beats the bound") {
  Random random(1);
  struct Tiny {
    Id pp, vp, microbatches, limit;
    bool in_order;
  };
  for (int round = 0; round < scaled(3); ++round) {
    for (const Tiny tiny : {Tiny{2, 1, 2, 2, false},
                            {3, 1, 2, 2, false},
                            {2, 1, 3, 3, true},
                            {2, 1, 5, 2, true},
                            {3, 1, 4, 2, true},
                            {3, 1, 3, 3, true},
                            {2, 2, 2, 2, true},
                            {2, 2, 2, 3, true},
                            {3, 2, 1, 2, true},
                            {1, 2, 2, 4, true}}) {
      const Case c = random_case(tiny.pp, tiny.vp, tiny.microbatches, tiny.limit, random);
      CAPTURE(c.text());
      double best = never;
      for (const Placement placement : {Placement::looped, Placement::v}) {
        if (placement == Placement::v && tiny.vp == 1) continue;
        const Enumeration all(c.problem(), placement, tiny.in_order);
        const double least = all.least([&](const Order& order) { return all.makespan(order); });
        CHECK(search::meets_bound(search::lower_bound({c.problem(), placement}), least));
        best = std::min(best, least);
      }
      CHECK(search::find_order(c.problem(), {.lowering = Lowering::ideal, .effort = 0.1}).makespan == best);
    }
  }
}

TEST_CASE("with unequal microbatches the search finds the best feed too, and no feed beats the bound") {
  Random random(9);
  for (int round = 0; round < scaled(6); ++round) {
    const Case even = random_case(2, 1, 3, 2 + random.below(2), random);
    const Lowering lowering = round % 2 == 0 ? Lowering::ideal : Lowering::torch;
    const std::array factors{0.5, 1.0 + random.below(3), 4.0};
    const auto fed = [&](const std::vector<Id>& feed) {
      Case c = even;
      for (const Id place : ids(3)) c.cost += fmt::format(",mb@{}={}", place, factors.at(feed[place]));
      return c;
    };
    CAPTURE(even.text());
    const Enumeration all(even.problem(), Placement::looped, true);
    double best = never;
    std::vector<Id> feed{0, 1, 2};
    for (bool more = true; more; more = std::ranges::next_permutation(feed).found) {
      best = std::min(best, all.least([&](const Order& order) {
        return all.makespan(order) == never ? never : fed(feed).timed(order, lowering).summary.makespan;
      }));
    }
    const search::Result found =
        search::find_order(fed(feed).problem(), {.lowering = lowering, .effort = 0.1});
    CHECK(fed(found.feed).timed(found.order, lowering).summary.makespan == found.makespan);
    CHECK(found.makespan == best);
    CHECK(search::meets_bound(found.bound, best));
  }
}

TEST_CASE("on tiny cases the search finds the order that PyTorch runs fastest") {
  Random random(2);
  for (int round = 0; round < scaled(4); ++round) {
    const Case c = round % 2 == 0 ? random_case(2, 1, 3, 3, random) : random_case(3, 1, 3, 2, random);
    CAPTURE(c.text());
    const Enumeration all(c.problem(), Placement::looped, true);
    const double best = all.least([&](const Order& order) {
      return all.makespan(order) == never ? never : c.timed(order, Lowering::torch).summary.makespan;
    });
    CHECK(search::find_order(c.problem(), {.effort = 0.1}).makespan == best);
  }
}

TEST_CASE("every order that the search makes is sound and fits, and its clocks agree with the engine") {
  Random random(3);
  for (int round = 0; round < scaled(150); ++round) {
    Case c = any_case(random);
    if (round % 5 == 0) c.cost += fmt::format(",mb@{}=3,mb@0=0.5", c.sizes.microbatches - 1);
    CAPTURE(c.text());
    const search::PlacedProblem problem(c.problem(), round % 2 == 0 ? Placement::looped : Placement::v);
    search::TimedOrder start = search::best_periodic(problem, {1}, random);
    if (round % 3 == 0 || start.makespan == never) start = search::best_greedy(problem, {1}, random);
    CHECK(c.timed(problem.order_of(start.rows), Lowering::ideal).summary.makespan == start.makespan);

    search::LocalSearch local_search(problem, start.rows);
    const double ceiling = start.makespan + 5;
    for (Id scans = random.below(6); scans > 0; --scans) local_search.scan(20, ceiling, random);
    const Order order = problem.order_of(local_search.rows());
    const Outcome ideal = c.timed(order, Lowering::ideal);
    REQUIRE(ideal.errors.empty());
    CHECK(ideal.summary.makespan == local_search.makespan());
    CHECK(local_search.makespan() <= ceiling);
    CHECK(peak_of(ideal.summary) <= c.limit);
    CHECK(search::meets_bound(search::lower_bound(problem), local_search.makespan()));
    for (const char* runtime : runtimes) {
      CAPTURE(runtime);
      const Outcome lowered = c.timed(order, Lowering::torch, runtime);
      // One rank sends nothing, and is told that the runtime changes nothing.
      if (c.sizes.pp > 1) CHECK(lowered.findings.empty());
      CHECK(lowered.errors.empty());
      CHECK(lowered.summary.makespan ==
            search::TorchClock(problem, parse_runtime(runtime)).time_of(local_search.rows()).makespan);
    }
    const TorchRelease& release = torch_releases()[random.below(count(torch_releases()))];
    CAPTURE(to_string(release));
    const Outcome lowered = run(lower(order, Lowering::torch, TorchOptions::of(&release)), {.cost = c.cost});
    CHECK(lowered.errors.empty());
    CHECK(lowered.summary.makespan ==
          search::TorchClock(problem, Runtime(), {&release}).time_of(local_search.rows()).makespan);
  }
}

TEST_CASE("the bound does not depend on the unit of the costs") {
  Random random(5);
  for (int round = 0; round < scaled(2000); ++round) {
    const Case c = any_case(random);
    CAPTURE(c.text());
    Problem whole = c.problem();
    whole.limit = std::min(whole.limit, whole.vp * whole.microbatches);
    // Equal stages make the ties that rounding can break.
    if (round % 2 == 0) whole.stages.assign(whole.stages.size(), search::StageCosts(whole.stages.front()));
    Problem tenths = whole;
    tenths.latency /= 10;
    for (search::StageCosts& costs : tenths.stages) {
      costs = {costs.forward / 10, costs.input / 10, costs.weight / 10};
    }
    CHECK(10 * search::lower_bound({tenths, Placement::v}) ==
          doctest::Approx(search::lower_bound({whole, Placement::v})));
  }
}

TEST_CASE("a result is sound, fits, takes the time that it claims, and is no faster than the bound") {
  Random random(4);
  for (int round = 0; round < scaled(70); ++round) {
    const Case c = any_case(random);
    CAPTURE(c.text());
    const Lowering lowering = round % 4 == 0 ? Lowering::ideal : Lowering::torch;
    const char* runtime = runtimes.at(random.below(count(runtimes)));
    CAPTURE(runtime);
    const search::Result result = search::find_order(
        c.problem(), {.lowering = lowering, .runtime = parse_runtime(runtime), .effort = 0.01});
    const Outcome outcome = c.timed(result.order, lowering, runtime);
    REQUIRE((c.sizes.pp > 1 ? outcome.findings.empty() : outcome.errors.empty()));
    CHECK(peak_of(outcome.summary) <= c.limit);
    CHECK(outcome.summary.makespan == result.makespan);
    CHECK(search::meets_bound(result.bound, result.makespan));
  }
}

TEST_CASE("a seed gives one order on any number of threads, and another seed another") {
  const Case c{{"", 4, 2, 10}, "F=10,I=11,W=7,p2p=3,F@last=15", 5};
  const auto found = [&](std::uint64_t seed, unsigned threads) {
    const Order order =
        search::find_order(c.problem(), {.effort = 0.06, .seed = seed, .threads = threads}).order;
    return exported(lower(order, Lowering::ideal), "order-csv");
  };
  const std::string alone = found(0, 1);
  CHECK(found(0, 2) == alone);
  CHECK(found(0, 7) == alone);
  CHECK(found(1, 2) != alone);
}

TEST_CASE("the bound is ZB1P's time at its limit, and one microbatch at a time at the least limit") {
  const auto bound = [](Id limit) {
    return search::lower_bound({Case{{"", 8, 1, 24}, "F=5,I=6,W=4", limit}.problem(), Placement::looped});
  };
  CHECK(bound(8) == (24 * 15) + (7 * 7));
  CHECK(bound(1) == 24 * ((8 * 11) + 4));
  CHECK(bound(24) == (24 * 15) + (7 * 5));
}

TEST_CASE("the search beats ZB-V where the runtime alone makes transfers wait") {
  const Case c{{"", 4, 2, 8}, "F=7,I=2,W=2", 8};
  for (const char* runtime : {"torch-eager", "torch-lazy,blocking"}) {
    const Order order =
        search::find_order(c.problem(), {.runtime = parse_runtime(runtime), .effort = 0.05}).order;
    CHECK(c.timed(order, Lowering::torch, runtime).summary.makespan <
          run(built("zbv pp=4 microbatches=8"), {.runtime = runtime, .cost = c.cost}).summary.makespan);
  }
}

TEST_CASE("memory that buys no time is left free") {
  const Case c{{"", 4, 1, 32}, "", none};
  const search::Result result = search::find_order(c.problem(), {});
  CHECK(result.makespan == result.bound);
  CHECK(peak_of(c.timed(result.order, Lowering::torch).summary) == 4);
}

TEST_CASE("the search is no slower than Zero Bubble's schedulers on their small settings") {
  int settings = 0;
  const std::string table = read_file(in_repository("tools/benchmark/zero_bubble.csv"));
  for (const std::string_view line : split(table, '\n')) {
    if (!line.starts_with("4,")) continue;
    CAPTURE(line);
    const auto field = [&](std::size_t i) { return parse_number<Id>(split(line, ',').at(i)).value_or(0); };
    const Id vp = field(7);
    const std::string cost =
        fmt::format("F={},I={},W={},p2p={}", field(2) / vp, field(3) / vp, field(4) / vp, field(5));
    const Case c{{"", field(0), vp, field(1)}, cost, field(6) * vp};
    CHECK(search::find_order(c.problem(), {.lowering = Lowering::ideal, .effort = 0.1}).makespan <= field(9));
    ++settings;
  }
  CHECK(settings == 14);
}

}  // namespace
}  // namespace pipevet::test
