// `list`, `compare` and `search`, as a shell sees them.

#include <fmt/core.h>

#include "schedules/families/families.h"
#include "tests/shell.h"

namespace pipevet::test {
namespace {

nlohmann::json row_named(const nlohmann::json& answer, std::string_view name) {
  for (const nlohmann::json& entry : answer["schedules"]) {
    if (entry["name"] == name) return entry;
  }
  return nlohmann::json::object();
}

TEST_CASE("list shows every schedule with its limits and options") {
  const Shell shell;
  const std::string text = shell("pipevet list").out;
  for (const Family& family : all_families()) {
    CHECK_CONTAINS(text, fmt::format("{}: {}\n", family.name, family.summary));
    for (const std::string_view option : family.options) CHECK_CONTAINS(text, option);
  }
  CHECK_CONTAINS(text, "  limits   vp = 2; microbatches >= 2 * pp\n  options  overlap, forward_only\n");
  CHECK(row_named(shell("pipevet list --json").answer(), "zbv")["options"][0] == "defer_pp_recv");
}

TEST_CASE("compare gives every schedule the same model, and puts the fastest first") {
  const Shell shell;
  const std::string flags = "--pp 4 --microbatches 8 --cost F=4,B=8";
  CHECK(shell("pipevet compare --schedule 1f1b,interleaved:vp=4 --schedule zbv " + flags).out ==
        "schedule          verdict  ranks  stages  microbatches  makespan  vs first  bubble  activations  "
        "weights\n"
        "zbv                    ok      4       8             8       102     +0.0%    5.9%            4     "
        "   1\n"
        "interleaved:vp=4       ok      4      16             8       105     +2.9%    8.6%         4.75     "
        "   1\n"
        "1f1b                   ok      4       4             8       132    +29.4%   27.3%            4     "
        "   1\n"
        "Activations, at their peak, and weights are those of the fullest rank, in stages.\n"
        "All run one model: costs and memory count it as 4 stages, and a smaller stage has its share.\n");

  const nlohmann::json all = shell("pipevet compare --vp 3 --json " + flags).answer();
  CHECK(all["schedules"].size() == all_families().size());
  CHECK(row_named(all, "looped-bfs")["stages"] == 12);
  CHECK(row_named(all, "dualpipe")["weights"] == 2);
  CHECK(row_named(all, "zb1p")["makespan"] ==
        shell("pipevet sim --schedule zb1p --json " + flags).answer()["makespan"]);
  const auto odd = shell("pipevet compare --pp 3 --microbatches 6");
  CHECK(odd.status == 0);
  CHECK_CONTAINS(odd.out, "warning[config]: dualpipe is left out: dualpipe needs an even number of ranks");

  const nlohmann::json layers = shell("pipevet compare --layers 16 --cost embd=3 --json " + flags).answer();
  CHECK(layers["verdict"] == "ok");
  CHECK(row_named(layers, "combined").empty());
  CHECK(row_named(layers, "1f1b")["makespan"] == row_named(layers, "torch-1f1b")["makespan"]);
}

TEST_CASE("compare takes files, and names the schedule that a finding is of") {
  const Shell shell;
  shell("pipevet export --schedule zbv --pp 2 --microbatches 4 --to order-csv -o v.csv");
  shell.write("hangs.csv", "0F0,0B0,0F1,0B1\n1F0,1F1,1B0,1B1\n");
  const nlohmann::json answer =
      shell("pipevet compare hangs.csv v.csv --schedule 1f1b --pp 2 --microbatches 4 --json").answer();
  CHECK(answer["verdict"] == "fault");
  CHECK(answer["findings"].back()["schedule"] == "hangs.csv");
  CHECK(answer["schedules"].at(0)["name"] == "v.csv");
  CHECK_FALSE(row_named(answer, "hangs.csv").contains("makespan"));

  const nlohmann::json deferred =
      shell("pipevet compare v.csv --schedule 1f1b --pp 2 --microbatches 4 --set defer_pp_recv=1 --json")
          .answer();
  CHECK(row_named(deferred, "v.csv")["verdict"] == "fault");
  CHECK(row_named(deferred, "1f1b")["verdict"] == "ok");
}

TEST_CASE("compare refuses, or warns of, what it would have to ignore or guess") {
  const Shell shell;
  const std::string two = "pipevet compare --schedule 1f1b,zbv --pp 2 --microbatches 4 ";
  CHECK_CONTAINS(shell(two + "--cost F@0=2").err, "the same number of stages, not 2 and 4");
  CHECK_CONTAINS(shell(two + "--cost stages=4,F=2").err, "stages=N needs schedules with the same number");
  CHECK_CONTAINS(shell(two + "--set overlap=false").err, "has no option 'overlap'");
  CHECK_CONTAINS(shell(two + "--schedule zbw").err, "there is no schedule 'zbw'");
  CHECK_CONTAINS(shell(two + "--schedule zbv:deferred").err, "NAME:KEY=VALUE, not 'zbv:deferred'");
  CHECK_CONTAINS(shell(two + "--set forward_only=true").err, "some of these are forward only");
  CHECK_CONTAINS(shell(two + "--block " + in_repository("examples/blocks/mlp.block").string()).err,
                 "a block needs");
  CHECK_CONTAINS(shell(two + "--vp 4").out, "--vp is ignored");
  CHECK_CONTAINS(shell(two + "--schedule zbv:microbatches=8").out, "unequal work");
  CHECK(shell("pipevet compare").status == 2);
  CHECK(shell("pipevet compare --schedule zbv").status == 2);
}

TEST_CASE("search writes an order that sim times the same") {
  const Shell shell;
  const std::string cost = " --cost F=4,I=4,W=3,p2p=1,F@last=6 --json";
  const std::string line = "pipevet search --pp 3 --vp 2 --microbatches 6 --max-activations 4 --effort 0.05";
  const auto result = shell(line + " -o order.csv --placement v" + cost);
  CHECK_CONTAINS(result.err, "searching");
  const nlohmann::json found = result.answer();
  const nlohmann::json timed = shell("pipevet sim order.csv" + cost).answer();
  CHECK(timed["verdict"] == "ok");
  CHECK(found["makespan"] == timed["makespan"]);
  CHECK(found["ranks"] == timed["ranks"]);
  CHECK(found["placement"] == "v");
  CHECK(found["optimal"] == (found["lower_bound"] == found["makespan"]));
  CHECK(shell(line + " --placement v" + cost).answer()["output"] == read_file(shell.path("order.csv")));
  CHECK(shell(line + " --placement looped -o - | pipevet check -").status == 0);
}

TEST_CASE("search says optimal only at the bound") {
  const Shell shell;
  const std::string line = "pipevet search --pp 4 --microbatches 8 --effort 0.1 --max-activations ";
  CHECK_CONTAINS(shell(line + "4").out, "optimal: it meets the lower bound of 27\n");
  CHECK_CONTAINS(shell(line + "2").out, "5.13% above the lower bound of 39\n");
  CHECK(shell(line + "4 --cost reduce_grad=1 --json").answer()["optimal"] == false);
  CHECK_CONTAINS(shell(line + "4 --cost reduce_grad=1").out, "do not steer the search");
  CHECK_CONTAINS(shell(line + "4 --cost B=1.2,I=1,W=1").out, "a cheaper B or FB may be faster");
  CHECK_CONTAINS(shell(line + "4 --cost B=0.3,I=0.1,W=0.2").out, "ok: no faults");
}

TEST_CASE("search names the least feasible limit, and refuses bad flags before it starts") {
  const Shell shell;
  const std::string line = "pipevet search --pp 2 --vp 3 --microbatches 4 ";
  const auto tight = shell(line + "--max-activations 2 -o order.csv");
  CHECK(tight.status == 1);
  CHECK_CONTAINS(tight.out, "the least feasible limit is 3");
  CHECK(shell.size() == 0);
  for (const char* bad : {"--effort 0", "--effort nan", "--max-activations -1", "--placement w", "--layers 6",
                          "-o absent/order.csv", "--cost F@6=1"}) {
    CAPTURE(bad);
    const auto result = shell(line + bad);
    CHECK(result.status == 2);
    CHECK_FALSE(contains(result.err, "searching"));
  }
  CHECK_CONTAINS(shell("pipevet search --pp 1000 --microbatches 2000").err, "forward passes in a search");
}

}  // namespace
}  // namespace pipevet::test
