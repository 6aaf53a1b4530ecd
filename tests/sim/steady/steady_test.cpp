// What is extended from a few periods must be what unrolling gives.

#include "sim/steady/steady.h"

#include <fmt/ranges.h>

#include <cmath>

#include "schedules/families/catalog.h"
#include "schedules/families/extra_warmup.h"
#include "schedules/lowering/lowering.h"
#include "sim/cost/cost_table.h"
#include "sim/search/problem.h"
#include "tests/shell.h"
#include "tests/sim/cost/predicted.h"

namespace pipevet::test {
namespace {

using search::Random;

template <class Item>
Item any_of_these(Random& random, std::initializer_list<Item> items) {
  return items.begin()[random.below(count(items))];
}

/// All that a report says, but for its times.
std::string facts_of(const Report& report) {
  std::string text = fmt::format("{} steps\n", report.steps);
  for (const Finding& finding : report.findings.listed()) {
    text += fmt::format("{} at {}: {} {}\n", name(finding.rule), finding.step, finding.message,
                        fmt::join(finding.details, " "));
  }
  for (const RankSummary& rank : summary_of(report).value_or(Summary()).ranks) {
    text += fmt::format("{} ", rank.peak_activations);
  }
  return text;
}

std::vector<double> times_of(const Report& report) {
  const Summary summary = summary_of(report).value_or(Summary());
  std::vector<double> times{summary.makespan, summary.bubble, 0};
  for (const auto [node, passed] : summary.critical_path)
    times[2] += report.analysis->timeline.spans[node].length();
  for (const RankSummary& rank : summary.ranks) {
    times.insert(times.end(), {rank.busy, rank.communication.hidden, rank.communication.exposed});
  }
  return times;
}

bool agree(const Report& extended, const Report& unrolled) {
  const auto close = [](double a, double b) { return std::abs(a - b) <= 1e-7 * std::max(1.0, b); };
  return facts_of(extended) == facts_of(unrolled) &&
         std::ranges::equal(times_of(extended), times_of(unrolled), close);
}

void add_megatrons_options(Random& random, Request& sizes) {
  for (const char* option : {"overlap_p2p_comm", "deallocate_pipeline_outputs", "variable_seq_lengths",
                             "overlap_grad_reduce", "overlap_p2p_comm_warmup_flush", "forward_only"}) {
    if (random.below(5) == 0) sizes.set(option, random.below(2) == 0 ? "true" : "false");
  }
  if (random.below(3) == 0)
    sizes.set("microbatch_group_size_per_vp_stage", std::to_string(sizes.pp + random.below(7)));
}

Request any_request(const Family& family, Random& random) {
  Request sizes{std::string(family.name), 2 + random.below(5),
                family.chunks == 0 ? 2 + random.below(3) : family.chunks};
  if (family.name == "dualpipe") sizes.pp += sizes.pp % 2;
  if (family.is_megatrons()) add_megatrons_options(random, sizes);
  if (random.below(2) == 0) sizes.releases.torch = &torch_release_named("2.16");
  if (std::ranges::count(family.options, "defer_pp_recv") > 0 && random.below(4) == 0)
    sizes.set("defer_pp_recv", "true");
  if (std::ranges::count(family.options, ExtraWarmup::option) > 0 && random.below(6) == 0) {
    sizes.set(ExtraWarmup::option, std::to_string(random.below(40)));
  }
  if (random.below(6) == 0) {
    sizes.set("layers", std::to_string(sizes.pp * sizes.vp));
    sizes.set(any_of_these(random, {"tp", "ep", "dp"}), "2");
  }
  sizes.microbatches = 100 + random.below(100);
  for (Id tries = 0; tries < 20 && is_refused(sizes); ++tries) ++sizes.microbatches;
  return sizes;
}

std::string any_costs(Id stages, Random& random) {
  std::string costs = fmt::format("F={},I={},W={},p2p={}", 1 + random.below(5), 1 + random.below(5),
                                  random.below(4), any_of_these(random, {0.0, 0.1, 0.5, 2.0}));
  for (Id left = random.below(4); left > 0; --left) {
    costs += fmt::format(",{}@{}={:.3f}", any_of_these(random, {'F', 'I', 'W'}), random.below(stages),
                         random.between(0.5, 8));
  }
  if (random.below(12) == 0) costs += fmt::format(",mb@{}=3", random.below(100));
  return costs;
}

TEST_CASE("every family gives what it gives unrolled, over sizes, options, runtimes and uneven costs") {
  Random random(20);
  for (const Family& family : all_families()) {
    int extended = 0;
    const int cases = scaled(16);
    for (int round = 0; round < cases; ++round) {
      const Request sizes = any_request(family, random);
      const Lowering lowering = random.below(6) == 0 ? Lowering::ideal : Lowering::torch;
      const char* runtime = any_of_these(
          random, {"torch-lazy", "torch-lazy", "torch-eager", "torch-per-edge", "torch-per-direction",
                   "torch-lazy,buffered", "torch-lazy,blocking", "torch-lazy,cold-start,ordered-launch"});
      Checks checks{parse_runtime(runtime)};
      if (random.below(4) == 0) {
        checks.assertions = {
            parse_expression(fmt::format("forward is None or forward.mb != {}", random.below(400)))};
      }
      const std::string text = any_costs(sizes.pp * sizes.vp, random);
      CAPTURE(fmt::format("{} --cost {} --runtime {} ideal: {}", sizes.flags(), text, runtime,
                          lowering == Lowering::ideal));
      const CostTable costs(text, sizes.pp * sizes.vp);
      const BuiltProgram fewer = build_shortened(sizes, lowering);
      const BuiltProgram whole = build_schedule(sizes, lowering);
      const Report report = verify_and_time(fewer, checks, costs);
      CHECK(agree(report, verify_and_time(whole, checks, costs)));
      extended += report.extension.copies > 0 ? 1 : 0;
    }
    CAPTURE(family.name);
    CHECK((family.period == nullptr ? extended == 0 : extended >= cases / 4));
  }
}

TEST_CASE("a job has the time and memory that it has unrolled") {
  for (const std::string& flags :
       {dense_model + "pp=4",
        dense_model + "pp=2 vp=2 tp=2 --sequence-parallel --use-distributed-optimizer "
                      "--overlap-grad-reduce --overlap-param-gather",
        dense_model + "--use-megatron-fsdp --use-distributed-optimizer",
        dense_model + "pp=2 --defer-embedding-wgrad-compute",
        sparse_model + "pp=2 vp=2 ep=4 --overlap-moe-expert-parallel-comm --delay-wgrad-compute"}) {
    CAPTURE(flags);
    const Job job = job_from(flags + " --global-batch-size 1024");
    const Gpu gpu = gpu_named("H100");
    const BuiltProgram fewer = timed_schedule_of(job, true);
    const Forecast forecast(fewer, job, gpu, {});
    const Prediction got = forecast.prediction.value_or(Prediction{.peaks = {Memory()}});
    CHECK(forecast.report.extension.copies > 0);
    CHECK(got.step_s == doctest::Approx(predicted(job).step_s).epsilon(1e-9));
    CHECK(got.peak_gib() == doctest::Approx(predicted(job).peak_gib()).epsilon(1e-9));
  }
}

/// PyTorch's interleaved schedule on 3 ranks, with a harm done to the middle rank at one microbatch.
struct Broken {
  std::function<void(Row&, Row::iterator)> harm;
  std::function<Id(Id microbatches)> victim;
  Period period = Period::of_groups(3);

  BuiltProgram build(Id microbatches) const {
    Order order = order_of({"torch-interleaved", 3, 2, microbatches});
    Row& row = order.rows[1];
    const auto backward = std::ranges::find(row, Action::of(Action::B, 4, victim(microbatches)));
    if (backward != row.end()) harm(row, backward);
    return lower(order, Lowering::torch);
  }

  bool agrees_with_unrolled() const {
    const CostTable costs("F=2,B=3,p2p=0.25", 6);
    const BuiltProgram fewer =
        shortened(240, period, [this](Id microbatches) { return build(microbatches); });
    const BuiltProgram whole = build(240);
    const BuiltProgram sound = build_schedule({"torch-interleaved", 3, 2, 240});
    const Report unrolled = verify(whole, {}, costs);
    REQUIRE(!agree(verify(sound, {}, costs), unrolled));
    return agree(verify(fewer, {}, costs), unrolled);
  }
};

TEST_CASE("a family that is broken in its cool-down, or in one late period, is caught") {
  const std::vector<std::function<void(Row&, Row::iterator)>> harms{
      [](Row& row, Row::iterator backward) { row.erase(backward); },
      [](Row& row, Row::iterator backward) { row.insert(backward, Action(*backward)); },
      [](Row& /*row*/, Row::iterator backward) { std::rotate(backward - 8, backward, backward + 1); },
      // This one is sound, and only slower.
      [](Row& /*row*/, Row::iterator backward) { std::rotate(backward, backward + 1, backward + 2); }};
  for (const auto& harm : harms) {
    for (const Id before_end : {1U, 4U, 7U}) {
      CHECK(Broken{harm, [=](Id microbatches) { return microbatches - before_end; }}.agrees_with_unrolled());
    }
    // A family that does something else at one microbatch must count all up to there as its warm-up. If it
    // does not, only this comparison shows it.
    const auto fixed = [](Id /*microbatches*/) { return 101U; };
    CHECK(Broken{harm, fixed, {.length = 3, .warm_up = 108, .cool_down = 3, .settling = 30}}
              .agrees_with_unrolled());
    CHECK(!Broken{harm, fixed}.agrees_with_unrolled());
  }
}

TEST_CASE("a state that grows is never taken to repeat, whatever is declared") {
  for (const char* name : {"torch-gpipe", "looped-bfs"}) {
    const BuiltProgram fewer = shortened(200, Period::of_single_microbatches(3), [&](Id microbatches) {
      return build_schedule({name, 3, 1, microbatches});
    });
    const Report report = verify(fewer, {}, CostTable("", 3));
    CHECK(report.extension.copies == 0);
    CHECK(summary_of(report).value_or(Summary{.ranks = {{}}}).ranks[0].peak_activations == 200);
  }
}

TEST_CASE("the commands print the same with --unroll, the critical path and the picture included") {
  const Shell shell;
  for (const char* sizes : {"zbv --pp 3 --microbatches 100", "dualpipe --pp 4 --microbatches 100",
                            "combined --pp 2 --microbatches 100"}) {
    const std::string sim =
        fmt::format("pipevet sim --cost F=1.25,I=1,W=0.5,F@1=2,p2p=0.125 --schedule {} ", sizes);
    nlohmann::json answer = shell(sim + "--json").answer();
    CHECK(answer["steady"]["simulated"] < 50);
    answer.erase("steady");
    CHECK(answer == shell(sim + "--json --unroll").answer());
    CHECK(shell(sim).out == shell(sim + "--unroll").out);
    CHECK(!shell(sim + "--json --trace t.json").answer().contains("steady"));
  }
  const std::string compare = "pipevet compare --pp 2 --microbatches 100 ";
  CHECK(shell(compare).out == shell(compare + "--unroll").out);
  CHECK_CONTAINS(shell("pipevet compare t.json --unroll").out, "--unroll is ignored");
}

}  // namespace
}  // namespace pipevet::test
