// Traces of several replicas, as NDTimeline writes them, and profiles that only their job explains.

#include <fmt/core.h>

#include "sim/cost/cost_table.h"
#include "sim/graph/pass_index.h"
#include "tests/shell.h"
#include "tests/tools/small_job.h"

namespace pipevet::test {
namespace {

using nlohmann::json;

/// Adds one replica's step of Megatron's 1F1B at these costs, with 3 stages and 6 microbatches.
void add_replica(json& events, int replica, const std::string& costs) {
  const BuiltProgram schedule = built("1f1b pp=3 microbatches=6");
  const Report report = verify(schedule, {}, CostTable("F=10,B=20,p2p=0.5," + costs, 3));
  const Analysis& analysis = *report.analysis;
  const Program& program = analysis.program;
  const auto add = [&](const std::string& name, Id rank, Span span, int mb) {
    events.push_back({{"ph", "X"},
                      {"name", name},
                      {"cat", name},
                      {"pid", replica},
                      {"tid", rank},
                      {"ts", 1000 * span.start},
                      {"dur", 1000 * span.length()},
                      {"args", {{"step", 7}, {"model_chunk", mb < 0 ? -1 : 0}, {"mb_id", mb}}}});
  };
  for (const Id rank : ids(3)) {
    events.push_back({{"ph", "M"},
                      {"name", "thread_name"},
                      {"pid", replica},
                      {"tid", rank},
                      {"args", {{"name", fmt::format("PP rank {}, TP rank 0, compute", rank)}}}});
    add("optimizer-clip-main-grad", rank, {9000, 8999.9}, -1);
  }
  for (const Id id : ids(count(program.passes))) {
    const Pass& pass = program.passes[id];
    const std::string way = pass.kind == Op::F ? "forward" : "backward";
    add(way + "-compute", pass.stage, analysis.timeline.spans[pass.step], static_cast<int>(pass.mb));
    const Origin input = analysis.flow.input(id);
    if (input.kind != Origin::transfer) continue;
    const Span travel = analysis.timeline.spans[analysis.graph.transfer_node(input.row)];
    add(way + "-recv", pass.stage, travel, -1);
    add(way + "-send", pass.kind == Op::F ? pass.stage - 1 : pass.stage + 1, travel, -1);
  }
}

/// The warnings about a step whose replicas have these costs.
std::string causes_of(const std::vector<std::string>& replicas) {
  json events = json::array();
  for (const Id replica : ids(count(replicas)))
    add_replica(events, static_cast<int>(replica), replicas[replica]);
  const Shell shell;
  shell.write("timeline.json", events.dump());
  const json answer = shell("pipevet compare --json timeline.json").answer();
  CHECK(answer["replayed_makespan"].get<double>() ==
        doctest::Approx(answer["measured"]["makespan"].get<double>()));
  std::string causes;
  for (const json& finding : answer["findings"]) {
    causes +=
        fmt::format("{}: {}\n", finding["rule"].get<std::string>(), finding["message"].get<std::string>());
  }
  return causes;
}

TEST_CASE("a heavy stage, a slow worker and unequal microbatches are told apart") {
  CHECK(causes_of({"", "", ""}) == "");
  const std::string heavy = "F@2=15,B@2=30";
  CHECK(causes_of({heavy, heavy, heavy}) ==
        "heavy-stage: pipeline rank 2, which has the last stage, has more to do: over all 3 replicas, its "
        "passes "
        "take 1.50 times as long as the other ranks'\n");
  CHECK(causes_of({"", heavy, ""}) ==
        "slow-rank: rank 7 (pipeline rank 2 of replica 1) is slow: its passes take 1.50 times as long as in "
        "the "
        "other replicas\n");
  // Even the second replica's shortest microbatches are long, and none of its workers is to blame.
  const std::string longer = "mb@0=1.5,mb@1=1.5,mb@2=3,mb@3=1.5,mb@4=1.5,mb@5=1.5";
  CHECK(causes_of({"mb@1=2", longer, "mb@4=1.5"}) ==
        "uneven-microbatches: the microbatches are unequal, as their sequences must be: on every stage, the "
        "longest takes at least 2.00 times as long as the shortest\n");
  CHECK_CONTAINS(causes_of({"mb@1=2", "mb@3=2,F@0=20,B@0=40", ""}),
                 "slow-rank: rank 1 (pipeline rank 0 of replica 1)");
}

TEST_CASE("a timeline without its last pipeline rank is no shorter pipeline") {
  json events = json::array();
  add_replica(events, 0, "");
  std::erase_if(events.get_ref<json::array_t&>(), [](const json& event) { return event["tid"] == 2; });
  const Shell shell;
  shell.write("timeline.json", events.dump());
  CHECK_CONTAINS(shell("pipevet compare timeline.json").err, "lacks a pipeline rank");
}

TEST_CASE("the costs of a trace with unequal microbatches have a factor for each") {
  const Shell shell;
  shell("pipevet sim --schedule 1f1b --pp 2 --microbatches 5 --cost F=1,B=2,mb@3=2 --trace t.json");
  const json answer = shell("pipevet compare --json t.json").answer();
  CHECK_CONTAINS(answer["costs"].get<std::string>(), "mb@2=1,mb@3=2,");
  CHECK(answer["findings"][0]["rule"] == "uneven-microbatches");
}

TEST_CASE("no search is offered that would move a stage away from a slow device") {
  const Shell shell;
  const auto result = shell(fmt::format("pipevet compare '{}'/*.json.gz -o costs.txt",
                                        in_repository("examples/profiles").string()));
  CHECK_CONTAINS(result.out, "slow-rank");
  CHECK_CONTAINS(read_file(shell.path("costs.txt")), "stages=8");
  CHECK(result.err.find("pipevet search") == std::string::npos);
}

/// A GPU's profile of one rank, whose host does one of these things each millisecond: a forward, a backward,
/// a send, a receive, or a send within a ring of context ranks. Its kernels run later, 10 or 20 ms each.
std::string gpu_profile(int rank, std::string_view work, double first_kernel_ms) {
  json events = json::array();
  const auto add = [&](const char* name, const char* category, double start, double length,
                       const json& args) {
    events.push_back({{"ph", "X"},
                      {"name", name},
                      {"cat", category},
                      {"pid", 1},
                      {"ts", 1000 * start},
                      {"dur", 1000 * length},
                      {"args", args}});
  };
  double forward = first_kernel_ms;
  double backward = first_kernel_ms + (rank == 0 ? 40 : 10);
  for (const Id i : ids(count(work))) {
    const char what = work[i];
    if (what != 'F' && what != 'B') {
      add(what == 'r' ? "c10d::recv_" : "c10d::send", "cpu_op", i, 0.5, json::object());
      add("record_param_comms", "cpu_op", i + 0.1, 0.1,
          {{"Process Group Description",
            what == 'c' ? "CONTEXT_PARALLEL_GROUP" : "PIPELINE_MODEL_PARALLEL_GROUP"}});
      continue;
    }
    add(what == 'F' ? "aten::mm" : "autograd::engine::evaluate_function: MmBackward0", "cpu_op", i, 0.5,
        {{"Sequence number", i}});
    add("cudaLaunchKernel", "cuda_runtime", i + 0.1, 0.1, {{"correlation", i}});
    double& next = what == 'F' ? forward : backward;
    add("gemm", "kernel", next, what == 'F' ? 10 : 20, {{"correlation", i}});
    next += what == 'F' && rank == 0 ? 10 : 30;
  }
  return json{{"traceEvents", events}, {"distributedInfo", {{"rank", rank}}}}.dump();
}

TEST_CASE("a profile without labels is lined up with its job") {
  const Shell shell;
  shell.write("job.flags", small_job + " --world-size 2 --global-batch-size 2");
  shell.write("0.json", gpu_profile(0, "FcsFsrBrB", 100));
  shell.write("1.json", gpu_profile(1, "rFcBsrFBs", 110));
  const json answer = shell("pipevet compare --json job.flags 0.json 1.json").answer();
  CHECK(answer["costs"] == "stages=2,p2p=0,F@0=10,B@0=20,F@1=10,B@1=20");
  CHECK(answer["measured"]["makespan"] == 90);
  CHECK(answer["replayed_makespan"] == 90);

  CHECK_CONTAINS(shell("pipevet compare 0.json 1.json").err, "give their job's script or log too");
  CHECK_CONTAINS(shell("pipevet compare job.flags 0.json").err, "one from each pipeline rank");
  CHECK_CONTAINS(shell("pipevet compare job.flags 0.json 1.json --gpu H100").err, "takes no --gpu");
  shell.write("1.json", gpu_profile(1, "sFBsrFBr", 110));
  CHECK_CONTAINS(shell("pipevet compare job.flags 0.json 1.json").err,
                 "its call 1 is a send, and the job's is not");
}

}  // namespace
}  // namespace pipevet::test
