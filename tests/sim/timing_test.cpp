#include "sim/cost/cost_table.h"
#include "tests/support.h"

namespace pipevet::test {
namespace {

double makespan(std::string_view text, const char* cost) {
  return run(text, {.cost = cost}).summary.makespan;
}

TEST_CASE("costs that are not given follow from those that are") {
  CHECK(makespan("0F0,0B0", "") == 3);
  CHECK(makespan("0F0,0B0", "I=4,W=2") == 7);
  CHECK(makespan("0F0,0I0,0W0", "B=10") == 11);
  CHECK(makespan("0F0,0I0,0W0", "B=10,I=4") == 11);
  CHECK(run(built("zb1p pp=4 microbatches=8"), {.cost = "F=10,B=20,W=8"}).summary.makespan == 282);
  CHECK(run(built("zb1p pp=4 microbatches=8"), {.cost = "F=10,B=20,I=12"}).summary.makespan == 282);
  CHECK(makespan("0F0,0I0,0W0", "B=10,I=4,W=2") == 7);
  CHECK(makespan("0F0,(0F1;0B0)OVERLAP_F_B,0B1", "F=1,B=10") == 22);
  CHECK(makespan("0F0,(0F1;0I0)OVERLAP_F_B,0W0,0B1", "F=1,I=10,W=100") == 222);
  CHECK(makespan("0F0,(0F1;0B0)OVERLAP_F_B,0B1", "F=1,B=10,FB=0") == 11);
  CHECK(makespan("0F0,0B0", "reduce_grad=10,unshard=100,reshard=1000") == 1113);
}

TEST_CASE("costs may differ by stage") {
  CHECK(makespan("0F0,0B0\n1F0,1B0", "F@0=10,B@last=100") == 113);
  CHECK(makespan("0F0,0I0,0W0\n1F0,1I0,1W0", "B@0=10") == 13);
  CHECK(makespan("0F0,0I0,0W0", "B=10,I@0=4") == 11);
  CHECK(makespan("0F0,0I0,0W0", "W=3,B@0=10") == 11);
  CHECK(makespan("0F0,0B0", "B=10,I@0=1,W@0=2") == 4);
  CHECK(makespan("0F0,0I0,0W0", "I=100,W=100,B@0=10,W@0=3") == 11);
  // The slow stage works without a break, once the first microbatch has reached it.
  CHECK(run(built("1f1b pp=4 microbatches=8"), {.cost = "F@3=2,B@3=4"}).summary.makespan == 9 + (8 * 6));
}

TEST_CASE("bad costs are refused") {
  const auto refused = [](std::string_view text) { return refusal([&] { CostTable(text, 2); }); };
  for (const char* text : {"F=-1", "F=nan", "F=inf", "F=1ms", "F="}) {
    CHECK_CONTAINS(refused(text), "a time is a number");
  }
  CHECK_CONTAINS(refused("F"), "NAME=TIME");
  CHECK_CONTAINS(refused("wait=1"), "the names are");
  CHECK_CONTAINS(refused("F@2=1"), "has 2 stages");
  CHECK_CONTAINS(refused("p2p@0=1"), "belongs to no stage");
  CHECK_CONTAINS(refused("B=2,W=3"), "W is 3, and so cannot be a part of B, which is 2");
  CHECK_CONTAINS(refused("B=2,I@last=3"), "I@1 is 3, and so cannot be a part of B@1");
  CHECK_CONTAINS(refused("attn.B=2,attn.I=3"), "attn.I is 3");
}

/// The warnings of unused costs, where these schedules are timed side by side.
std::string unused(const char* cost, std::initializer_list<const char*> schedules) {
  std::vector<Program> built_programs;
  for (const char* words : schedules) {
    built_programs.push_back(built(std::string("pp=2 microbatches=4 ") + words).program.value_or(Program()));
  }
  std::vector<const Program*> programs;
  programs.reserve(built_programs.size());
  for (const Program& one : built_programs) programs.push_back(&one);
  std::string text;
  for (const Finding& warning : CostTable(cost, 4).unused(programs)) text += warning.message + ".";
  return text;
}

TEST_CASE("a cost from which no step takes its time gets a warning") {
  CHECK(unused("F=1,B=20,W=8", {"1f1b"}) == "--cost W is ignored, because no step has that cost.");
  CHECK_CONTAINS(unused("B=5,I=1,W=1", {"zb1p"}), "--cost B is ignored");
  CHECK_CONTAINS(unused("B=5,I=1,W=1", {"1f1b"}), "--cost I and W are ignored");
  CHECK_CONTAINS(unused("FB=1,kernel=1,collective=1,reshard=1", {"1f1b"}),
                 "FB, collective, kernel and reshard are");
  CHECK_CONTAINS(unused("p2p=1", {"1f1b pp=1"}), "p2p is ignored");
  CHECK_CONTAINS(unused("F=2,F@0=1,F@1=1", {"1f1b"}), "--cost F is ignored");
  CHECK_CONTAINS(unused("B@0=2,F@0=1,B@1=3", {"1f1b forward_only=true"}), "B@0 and B@1 are ignored");
  CHECK_CONTAINS(unused("attn=1", {"1f1b"}), "attn is ignored, because passes are whole; give --layers");
  CHECK_CONTAINS(unused("FB=1", {"combined ep=2"}), "the overlap of the layers decides it");
  CHECK_CONTAINS(unused("dispatch=1,cp=1,tp=1,mlp=1", {"1f1b tp=2"}), "--cost cp and dispatch are ignored");
  CHECK_CONTAINS(unused("B=1,attn.B=1,mlp.B=1", {"1f1b layers=2"}), "--cost B is ignored");
  const BuiltProgram schedule = built("1f1b pp=2 microbatches=2");
  CHECK(verify_and_time(schedule, {}, CostTable("FB=1", 2)).findings.total(Severity::warning) == 1);

  for (const char* cost : {"F=1,B=20,p2p=1", "I=1,W=2", "B=0.3,I=0.1,W=0.2", "F@0=2,B@1=3", "stages=4"}) {
    for (const char* words : {"1f1b", "zb1p", "combined", "combined ep=2", "dualpipev"}) {
      CHECK_MESSAGE(unused(cost, {words}).empty(), cost, " for ", words);
    }
  }
  CHECK(unused("B=20,W=8", {"zb1p"}).empty());
  CHECK(unused("B=1.5,I=1,W=1,FB=2", {"dualpipev"}).empty());
}

TEST_CASE("among several schedules, a cost is ignored if none uses it, or if it makes their work unequal") {
  CHECK(unused("B=20,W=8,FB=25", {"1f1b", "zb1p", "dualpipev"}).empty());
  CHECK_CONTAINS(unused("FB=25", {"1f1b", "zb1p"}), "FB is ignored");
  CHECK_CONTAINS(unused("B=20,I=1,W=8", {"1f1b", "zb1p"}), "B is not I + W");
}

TEST_CASE("a transfer starts when both sides have, and a queue runs one launch at a time") {
  const auto with = [](std::string_view sender, std::string_view receiver) {
    return makespan(program(0, 0, {sender, receiver}, R"({"inputs":["x"]})"),
                    "kernel=1,p2p=10,collective=100");
  };
  CHECK(with("s: send x 1", "k: kernel >; r: recv a 0") == 11);
  CHECK(with("s: send x 1; k: kernel >", "r: recv a 0") == 10);
  CHECK(with("s: send x 1; t: send x 1", "r: recv a 0; q: recv b 0") == 20);
  CHECK(with("s: send x 1, send x 1", "r: recv a 0, recv b 0") == 10);
  CHECK(with("c: barrier; wait c; k: kernel >", "k: kernel >; c: barrier") == 102);
}

TEST_CASE("streams that work at once count once towards busy time") {
  const Outcome outcome =
      run(program(1, 1, {R"(0F0; k: kernel > {"stream":"side"}; 0B0)"}), {.cost = "kernel=2"});
  CHECK(outcome.summary.ranks.at(0).busy == 3);
  CHECK(outcome.summary.bubble == 0);
}

TEST_CASE("an activation is held from the start of its F to the end of its B or W") {
  const auto peak = [](std::string_view order) { return run(order).summary.ranks.at(0).peak_activations; };
  CHECK(peak("0F0,0B0,0F1,0B1") == 1);
  CHECK(peak("0F0,0I0,0F1,0W0,0B1") == 2);
  CHECK(peak("0F0,(0F1;0B0)OVERLAP_F_B,0B1") == 2);
  CHECK(run("0F0,0F1,0B0,0B1", {.cost = "F=0,B=0"}).summary.ranks.at(0).peak_activations == 2);
  CHECK(run(built("1f1b pp=2 microbatches=8 forward_only=true")).summary.ranks.at(0).peak_activations == 1);
}

TEST_CASE("the critical path runs from 0 to the makespan with no gap") {
  for (const char* words : {"1f1b pp=3 microbatches=5", "combined pp=4 microbatches=8",
                            "torch-interleaved pp=3 microbatches=6"}) {
    const BuiltProgram schedule = built(words);
    const Report report = verify(schedule, {}, CostTable("F=3,B=7,p2p=1,F@1=5", 3 + 5));
    double time = 0;
    for (const auto [node, passed] : critical_path(*report.analysis)) {
      CHECK(report.analysis->timeline.spans[node].start == time);
      time = report.analysis->timeline.spans[node].end;
    }
    CHECK(time == report.analysis->timeline.makespan);
  }
}

}  // namespace
}  // namespace pipevet::test
