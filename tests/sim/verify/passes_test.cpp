#include "tests/support.h"

namespace pipevet::test {
namespace {

TEST_CASE("missing-pass") {
  CHECK_CONTAINS(run("0F0,0F1,0B0").text(), "stage 0 never runs the backward of microbatch 1");
  CHECK_CONTAINS(run("0F0,0I0").text(), "never runs the weight gradient");
  CHECK_CONTAINS(run("0F0,0W0").text(), "never runs the input gradient");
  CHECK(run("0F0,0I0,0W0").errors.empty());
  CHECK(run(program(1, 1, {"0F0"})).errors == "missing-pass");
  CHECK(run(program(1, 1, {"0F0"}, R"({"forward_only":true})")).errors.empty());
}

TEST_CASE("a run of missing microbatches is one finding") {
  const Outcome outcome = run("0F7,0B7");
  CHECK(outcome.error_count == 1);
  CHECK_CONTAINS(outcome.text(), "forward of microbatches 0 to 6");
}

TEST_CASE("duplicate-pass") {
  for (const char* order : {"0F0,0F0,0B0", "0F0,0B0,0B0", "0F0,0B0,0I0", "0F0,0B0,0W0", "0F0,0I0,0W0,0W0"}) {
    CAPTURE(order);
    CHECK(run(order).errors == "duplicate-pass");
  }
}

TEST_CASE("pass-order") {
  CHECK_CONTAINS(run("0B0,0F0").text(), "0B0 comes before 0F0 (test:1:2)");
  CHECK_CONTAINS(run("0F0,0W0,0I0").text(), "0W0 comes before 0I0");
  CHECK_CONTAINS(run("(0F0;0B0)OVERLAP_F_B").text(), "overlapped with its own forward");
  CHECK_CONTAINS(run(program(1, 1, {"0F0", "0B0"})).text(), "left its activations on rank 0");
  CHECK_CONTAINS(run(program(1, 1, {"0B0", "0F0"})).text(), "left its activations on rank 1");
  CHECK(run(program(1, 1, {R"(0F0; 0B0 {"stream":"side"})"})).errors == "pass-order");
  CHECK(run(program(1, 1, {R"(0F0; e: record; wait e {"stream":"side"}; 0B0 {"stream":"side"})"}))
            .errors.empty());
}

TEST_CASE("passes that contradict the header are config findings") {
  CHECK(run(program(1, 1, {"0F0; 0B0"}, R"({"forward_only":true})")).errors == "config");
  CHECK(run(program(1, 1, {"0F0; 0B0", ""}, R"({"placement":[1]})")).errors == "config");
}

TEST_CASE("grad-scale: a reduction comes once, after the last weight gradient") {
  const Outcome early = run("0F0,0F1,0B0,0I1,0REDUCE_GRAD,0W1");
  CHECK(early.errors == "grad-scale");
  CHECK(early.findings.at(0).factor == 2);
  const Outcome twice = run("0F0,0F1,0B0,0B1,0REDUCE_GRAD,0REDUCE_GRAD");
  CHECK(twice.errors == "grad-scale");
  CHECK(twice.findings.at(0).factor == 0.5);
  CHECK(run(program(1, 1, {R"(0F0; 0B0; reduce_grad 0 {"stream":"side"})"})).errors == "grad-scale");
  CHECK(run(program(1, 1, {"0F0; 0B0; reduce_grad 0", "reduce_grad 0"})).errors == "grad-scale");
  CHECK(run("0F0,0B0,0REDUCE_GRAD").findings.empty());
}

TEST_CASE("a CSV that lacks reductions gets a warning") {
  for (const char* ending : {"", ",1REDUCE_GRAD"}) {
    const Outcome outcome = run(std::string("0F0,0SEND_F0,0RECV_B0,0B0\n1RECV_F0,1F0,1B0,1SEND_B0") + ending);
    CHECK(outcome.errors.empty());
    CHECK(outcome.warnings == "grad-scale");
  }
}

TEST_CASE("many faults are counted, not listed") {
  std::string order = "0F0,0B0";
  for (int i = 0; i < 1000; ++i) order += ",0F0";
  const Outcome outcome = run(order);
  CHECK(outcome.error_count == 1000);
  CHECK(outcome.findings.size() == 3);
}

}  // namespace
}  // namespace pipevet::test
