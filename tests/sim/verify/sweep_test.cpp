#include "sim/verify/sweep.h"

#include "tests/support.h"

namespace pipevet::test {
namespace {

Sweep sizes(std::string_view words) {
  return {request(words), {{"pp", 1, 5}, {"vp", 1, 3}, {"microbatches", 1, 12}}};
}
Checks with_assertion(std::string_view text) { return {.assertions = {parse_expression(text)}}; }
std::string example(const SweepReport& report) { return report.example.value_or(Request{}).flags(); }

TEST_CASE("whatever Megatron accepts is sound") {
  for (const char* family : {"1f1b", "interleaved", "combined"}) {
    Sweep sweep{
        request(family),
        {{"pp", 1, 4}, {"vp", 1, 3}, {"microbatches", 1, 7}, {"microbatch_group_size_per_vp_stage", 2, 5}}};
    for (const char* option : {"overlap_p2p_comm", "batch_p2p_comm", "overlap_p2p_comm_warmup_flush",
                               "deallocate_pipeline_outputs", "forward_only"}) {
      sweep.ranges.push_back({option, 0, 1});
    }
    const SweepReport report = verify(sweep, {});
    CHECK_MESSAGE(report.verdict() == Verdict::ok, example(report));
    CHECK(report.passed > 400);
  }
}

TEST_CASE("refused settings are skipped and counted") {
  const SweepReport report = verify(Sweep{request("interleaved pp=4"), {{"microbatches", 1, 16}}}, {});
  CHECK(report.passed == 4);
  CHECK(report.refused == 12);
  CHECK_FALSE(report.example);
}

TEST_CASE("each kind of warning is shown once, from its smallest case") {
  const SweepReport report = verify(
      Sweep{request("interleaved overlap_p2p_comm_warmup_flush=1"), {{"pp", 2, 4}, {"microbatches", 2, 8}}},
      {});
  const std::vector<Finding> warnings = report.findings.listed();
  REQUIRE(warnings.size() == 2);
  CHECK_CONTAINS(warnings[0].message, "device_id");
  CHECK_CONTAINS(warnings[0].details.back(), "--pp 4 --microbatches 4");
  CHECK(report.warned > 2);
}

TEST_CASE("a sweep that checks nothing is undecided") {
  CHECK(verify(Sweep{request("interleaved pp=4"), {{"microbatches", 1, 3}}}, {}).verdict() ==
        Verdict::undecided);
}

TEST_CASE("the smallest failing case is the same on any number of threads") {
  const Checks checks = with_assertion(
      "backward is not None and input_tensor is not None implies input_tensor_grad is not None");
  const SweepReport serial = verify(sizes("combined"), checks, 1);
  CHECK(serial.verdict() == Verdict::fault);
  CHECK(example(serial) == "--schedule combined --pp 2 --vp 2 --microbatches 4");
  for (const unsigned threads : {2U, 7U}) {
    const SweepReport report = verify(sizes("combined"), checks, threads);
    CHECK(example(report) == example(serial));
    CHECK(report.failed == serial.failed);
    CHECK(report.steps == serial.steps);
  }
}

TEST_CASE("a premise need hold in only one case of a sweep") {
  CHECK(verify(sizes("1f1b"), with_assertion("rank == 4 implies True")).findings.listed().empty());
  CHECK(verify(sizes("1f1b"), with_assertion("rank == 5 implies True")).findings.total(Severity::warning) ==
        1);
}

TEST_CASE("a sweep past the limits is refused before it starts") {
  CHECK_CONTAINS(
      refusal([] { verify(Sweep{request("1f1b"), {{"pp", 1, 4000}, {"microbatches", 1, 4000}}}, {}); }),
      "settings in a sweep");
  CHECK_CONTAINS(refusal([] { verify(Sweep{request("1f1b pp=4000"), {{"microbatches", 1, 4000}}}, {}); }),
                 "forward passes");
}

}  // namespace
}  // namespace pipevet::test
