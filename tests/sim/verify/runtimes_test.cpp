#include "tests/support.h"

namespace pipevet::test {
namespace {

Outcome under(const char* runtime, std::initializer_list<std::string_view> ranks) {
  return run(program(0, 0, ranks, R"({"inputs":["x"]})"), {.runtime = runtime, .cost = "kernel=1,p2p=10"});
}

TEST_CASE("buffered: crossed sends complete, and each verdict tells of the other") {
  const auto crossed = [](const char* runtime) {
    return under(runtime, {"s: send x 1; r: recv a 1; sync", "s: send x 0; r: recv a 0; sync"});
  };
  CHECK(crossed("torch-lazy").errors == "deadlock");
  CHECK_CONTAINS(crossed("torch-lazy").text(), "completes only while messages fit NCCL's buffers");
  CHECK(crossed("buffered").errors.empty());
  CHECK_CONTAINS(crossed("buffered").text(), "completes only while messages fit NCCL's buffers");
  CHECK(under("buffered", {"s: send x 1; sync", ""}).errors == "unmatched-p2p");
}

TEST_CASE("device_id: each verdict tells of the other") {
  const auto ring = [](const char* runtime) {
    return under(runtime, {"s: send x 1; r: recv a 2; sync", "s: send x 2; r: recv a 0; sync",
                           "s: send x 0; r: recv a 1; sync"});
  };
  CHECK(ring("torch-lazy").errors.empty());
  CHECK_CONTAINS(ring("torch-lazy").text(), "hangs if device_id is passed to init_process_group");
  CHECK(ring("torch-eager").errors == "deadlock");
  CHECK_CONTAINS(ring("torch-eager").text(), "hangs if device_id is passed to init_process_group");

  const auto mixed = [](const char* runtime) {
    return under(runtime, {"s: send x 1,; sync", "r: recv a 0; sync"});
  };
  CHECK_CONTAINS(mixed("torch-eager").text(), "hangs unless device_id is passed");
  CHECK_CONTAINS(mixed("torch-lazy").text(), "completes if device_id is passed");
}

TEST_CASE("blocking: nothing overlaps, and calls in opposite orders hang") {
  CHECK(under("blocking", {"s: send x 1; k: kernel >; sync", "r: recv a 0; sync"}).summary.makespan == 11);
  const auto opposite = [](const char* runtime) {
    return under(runtime, {R"(a: barrier; b: barrier {"comm":"tp"}; sync)",
                           R"(b: barrier {"comm":"tp"}; a: barrier; sync)"});
  };
  CHECK(opposite("torch-eager").errors.empty());
  CHECK_CONTAINS(opposite("torch-eager").text(), "CUDA_LAUNCH_BLOCKING");
  CHECK(opposite("torch-eager,blocking").errors == "deadlock");
  CHECK_CONTAINS(opposite("torch-eager,blocking").text(), "completes if its calls do not block");
  CHECK_CONTAINS(opposite("torch-lazy,cold-start").text(),
                 "is not issued until the host returns from barrier a on dp");
  CHECK_CONTAINS(opposite("torch-lazy,cold-start").text(), "to create their communicator");
}

TEST_CASE("ordered-launch: a wait on one stream holds the later steps of all, and a free does not") {
  const auto side_wait = [](const char* runtime) {
    return under(runtime, {R"(a: barrier; wait a {"stream":"side"}; b: barrier {"comm":"tp"}; sync)",
                           R"(b: barrier {"comm":"tp"}; wait b; a: barrier; sync)"});
  };
  CHECK(side_wait("torch-eager").errors.empty());
  CHECK_CONTAINS(side_wait("torch-eager").text(), "CUDA_DEVICE_MAX_CONNECTIONS=1");
  CHECK(side_wait("torch-eager,ordered-launch").errors == "deadlock");
  CHECK(under("ordered-launch", {R"(a: kernel >; free x; b: kernel > {"stream":"side"})"}).summary.makespan ==
        1);
  CHECK(under("ordered-launch",
              {R"(a: kernel >; c: kernel >; b: kernel > {"stream":"side"}; d: kernel > {"stream":"side"})"})
            .summary.makespan == 3);
}

TEST_CASE("cold-start: a lazy communicator needs every member, and an eager one is there already") {
  const auto two_of_three = [](const char* runtime) {
    return under(runtime, {"s: send x 1,; sync", "r: recv a 0,; sync", ""});
  };
  CHECK_CONTAINS(two_of_three("cold-start").text(), "to create communicator pp, which rank 2 never uses");
  CHECK(two_of_three("torch-eager,cold-start").errors.empty());
  CHECK_CONTAINS(two_of_three("torch-lazy").text(), "hangs in its first step");
}

TEST_CASE("what the frameworks run by default completes under every runtime, with no warning") {
  for (const char* words :
       {"1f1b pp=4 microbatches=8", "interleaved pp=4 microbatches=8", "combined pp=2 microbatches=4",
        "torch-interleaved pp=3 microbatches=6", "combined pp=4 microbatches=8 ep=2 tp=2 dp=4"}) {
    for (const char* runtime :
         {"torch-lazy", "torch-eager", "blocking,cold-start", "torch-eager,ordered-launch,cold-start"}) {
      CAPTURE(words);
      CAPTURE(runtime);
      CHECK(run(built(words), {.runtime = runtime}).findings.empty());
    }
  }
}

TEST_CASE("runtimes are read and written alike") {
  CHECK(to_string(parse_runtime("cold-start, torch-eager,blocking")) == "torch-eager,blocking,cold-start");
  CHECK_CONTAINS(refusal([] { parse_runtime("torch-lazy,torch-eager"); }), "not both");
  CHECK_CONTAINS(refusal([] { parse_runtime("torch-lazy,"); }), "there is no runtime ''");
}

}  // namespace
}  // namespace pipevet::test
