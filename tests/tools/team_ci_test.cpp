// What a team's own CI uses: several files at once, GitHub's annotations, the pre-commit hook and completion.

#include <algorithm>

#include "tests/shell.h"

namespace pipevet::test {
namespace {

constexpr std::string_view launch =
    "torchrun --nproc-per-node 4 pretrain_gpt.py --hidden-size 64 --num-attention-heads 4 --seq-length 32 "
    "--micro-batch-size 1 --global-batch-size 8 --pipeline-model-parallel-size 4 \\\n  --num-layers ";

struct Repository : Shell {
  Repository() {
    write("good.csv", "0F0,0B0\n1F0,1B0\n");
    write("bad.csv", "0F0,0B0\n1B0,1F0\n");
    write("train_good.sh", fmt::format("{}8\n", launch));
    write("train_bad.sh", fmt::format("{}7\n", launch));
    write("train_open.sh", fmt::format("{}$LAYERS\n", launch));
  }
};

TEST_CASE("files of one kind are each checked as they are alone") {
  const Repository shell;
  const auto both = shell("pipevet check train_good.sh train_bad.sh");
  CHECK(both.status == 1);
  CHECK(both.out == fmt::format("== train_good.sh\n{}\n== train_bad.sh\n{}\n2 files: 1 fault, 1 ok\n",
                                shell("pipevet check train_good.sh").out,
                                shell("pipevet check train_bad.sh").out));

  auto answer = shell("pipevet check good.csv bad.csv --json").answer();
  CHECK(answer["verdict"] == "fault");
  CHECK(answer["findings"][0]["file"] == "bad.csv");
  CHECK(answer["files"][0].erase("file") == 1);
  CHECK(answer["files"][0] == shell("pipevet check good.csv --json").answer());
}

TEST_CASE("a file that cannot be read hides neither a fault nor the files after it") {
  const Repository shell;
  CHECK(shell("pipevet check good.csv good.csv").status == 0);
  CHECK(shell("pipevet check absent.csv good.csv").status == 2);
  const auto all = shell("pipevet check --each train_open.sh bad.csv train_good.sh");
  CHECK(all.status == 1);
  CHECK_CONTAINS(all.out, "run: pipevet check train_open.sh --env LAYERS=");
  CHECK_CONTAINS(all.out, "3 files: 1 fault, 1 invalid, 1 ok");
}

TEST_CASE("files of settings make one job unless --each is given, and the report says so") {
  const Repository shell;
  const char* settings =
      "MODEL_ARGS:\n  --hidden-size: 64\n  --num-attention-heads: 4\n  --seq-length: 32\n"
      "  --micro-batch-size: 1\n  --global-batch-size: 8\n  --pipeline-model-parallel-size: 4\n  "
      "--num-layers: ";
  shell.write("a.yaml", fmt::format("{}7\n", settings));
  shell.write("b.yaml", fmt::format("{}8\n", settings));
  const auto one = shell("pipevet check a.yaml b.yaml --gpus 4");
  CHECK(one.status == 0);
  CHECK_CONTAINS(one.out, "one job, with b.yaml laid over a.yaml");
  CHECK_CONTAINS(shell("pipevet check --each a.yaml b.yaml --gpus 4").out, "2 files: 1 fault, 1 ok");
}

TEST_CASE("options go to every file, or are refused") {
  const Repository shell;
  CHECK(shell("pipevet check train_good.sh train_bad.sh -- --num-layers 12").status == 0);
  CHECK_CONTAINS(shell("pipevet check good.csv bad.csv --svg a.svg").err, "a picture shows one file");
  CHECK_CONTAINS(shell("pipevet check good.csv bad.csv --pp 2..4").err, "only a built-in schedule");
  CHECK_CONTAINS(shell("pipevet check --each -- --bf16 train_bad.sh").err, "--each needs files");
}

TEST_CASE("under GitHub Actions each finding is an annotation at its line") {
  const Repository shell;
  const std::string actions = "export GITHUB_ACTIONS=true GITHUB_WORKSPACE=$PWD; ";
  CHECK(shell("pipevet check bad.csv").err.empty());
  CHECK(shell(actions + "pipevet check good.csv").err.empty());
  for (const char* line :
       {"pipevet check bad.csv", "pipevet sim $PWD/bad.csv --json", "pipevet check good.csv bad.csv",
        "mkdir -p jobs; cd jobs; pipevet check ../bad.csv"}) {
    const auto result = shell(actions + line);
    CHECK_MESSAGE(result.err.starts_with("::error title=pipevet pass-order,file=bad.csv,line=2::"), line,
                  result.err);
    CHECK(!contains(result.out, "::error"));
  }
  CHECK_CONTAINS(shell(actions + "pipevet check train_open.sh").err,
                 "::error title=pipevet invalid-input,file=train_open.sh");
}

TEST_CASE("a file's name cannot end an annotation or start another") {
  const Repository shell;
  const auto result =
      shell("cp bad.csv 'a,b::5%\n::x.csv'; export GITHUB_ACTIONS=true GITHUB_WORKSPACE=; pipevet check a,*");
  CHECK_CONTAINS(result.err, ",file=a%2Cb%3A%3A5%25%0A%3A%3Ax.csv,line=2::");
  CHECK(!contains(result.err, "\n::x"));
}

TEST_CASE("the pre-commit hook's command checks the files that it is given") {
  const Repository shell;
  const std::string hook =
      fmt::format("$(sed -n 's/^ *entry: //p' '{}/.pre-commit-hooks.yaml')", PIPEVET_ROOT);
  CHECK(shell(hook + " train_good.sh good.csv").status == 0);
  CHECK(shell(hook + " train_good.sh bad.csv").status == 1);
}

TEST_CASE("bash completes commands, flags and names") {
  const Shell shell;
  const auto completed = [&](std::string_view words) {
    shell.write("try",
                fmt::format("source ./script; COMP_WORDS=('{}' {}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))\n"
                            "_pipevet; echo -n \"${{COMPREPLY[*]}}\"\n",
                            PIPEVET_BINARY, words));
    return shell("pipevet completion >script; bash try").out;
  };
  CHECK(completed("s") == "sim search");
  CHECK(completed("check --ea") == "--each");
  CHECK(completed("sim --ea").empty());
  CHECK(completed("export --out") == "--output");
  CHECK(completed("sim --schedule dualpipev") == "dualpipev");
  CHECK(completed("plan --gpu H1") == "H100");
}

}  // namespace
}  // namespace pipevet::test
