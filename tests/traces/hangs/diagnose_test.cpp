#include "tests/shell.h"
#include "tests/traces/hangs/recorder.h"

namespace pipevet::test {
namespace {

/// A shell whose folder has a copy of the recorded dumps.
struct DumpShell : Shell {
  DumpShell() {
    std::filesystem::copy(in_repository("tests/fixtures/hangs"), path(""),
                          std::filesystem::copy_options::recursive);
  }
};

TEST_CASE("real dumps get their verdicts") {
  const DumpShell shell;
  const Shell::Result other = shell("pipevet diagnose --json " + in_repository("examples/dumps").string());
  CHECK(other.status == 1);
  CHECK(other.answer()["culprits"] == nlohmann::json{2});
  CHECK(other.answer()["guessed"] == false);
  CHECK_CONTAINS(other.out, "_all_gather_base 37 of tp[2] (play_nccl.py:114)");
  CHECK_CONTAINS(shell("pipevet diagnose both-send").out,
                 "error[deadlock]: ranks 0 and 1 wait for each other");
  CHECK_CONTAINS(shell("pipevet diagnose connecting").out, "the host has not returned from batch 1");
  CHECK(shell("pipevet diagnose finished").status == 0);
}

TEST_CASE("a real log is read alone, and keeps dumps of another run from being ok") {
  const DumpShell shell;
  const Shell::Result alone = shell("pipevet diagnose - < other-collective.log.gz");
  CHECK_CONTAINS(alone.out, "collective 37 of tp[2] differ in kind");
  CHECK_CONTAINS(alone.out, "1 error in 1 log of at least 4 ranks");
  CHECK(shell("pipevet diagnose finished other-collective.log.gz").status == 3);
}

TEST_CASE("a folder may hold other files, and what cannot be diagnosed is refused with its cause") {
  const DumpShell shell;
  const Shell::Result mixed = shell(
      "echo hello > finished/notes.txt; cp finished/rank_0.json finished/._rank_0; gzip "
      "finished/rank_1.json; pipevet diagnose finished finished/rank_0.json");
  CHECK(mixed.status == 0);
  CHECK_CONTAINS(mixed.out, "finished/notes.txt is ignored");
  for (const auto& [words, cause] :
       {std::pair{"finished both-send", "give the dumps of one hang"},
        {"finished finished/notes.txt", "no dump and no job"},
        {"nowhere", "cannot open it"},
        {"$(mkdir empty; echo empty)", "there is no dump"},
        {"$(cp both-send/rank_0.json trace.json; echo trace.json)", "name it as in rank_3"},
        {"both-send --html both-send/rank_0.json", "this is the input"}}) {
    const Shell::Result result = shell(fmt::format("pipevet diagnose {}", words));
    CHECK(result.status == 2);
    CHECK_CONTAINS(result.err, cause);
  }
}

TEST_CASE("with the job's schedule, each call is named by its stage, microbatch and pass") {
  const DumpShell shell;
  const Shell::Result real = shell(
      "pipevet export --schedule zbv --pp 2 --microbatches 4 --set defer_pp_recv=true --to program -o "
      "job.json; pipevet diagnose both-send job.json");
  CHECK_CONTAINS(real.out, "send 4 of pp to rank 1 (stage 0, microbatch 1, forward)");
  CHECK_CONTAINS(real.out, "best guess");
  CHECK_CONTAINS(real.out, "the schedule of job.json hangs by itself");

  // Rank 1 stops in its third step, before it sends the gradient of microbatch 1.
  const std::string first = "send 0 1; send 0 1; recv 0 1; recv 0 1;";
  const std::string second = "recv 0 0; recv 0 0; send 0 0; send 0 0;";
  const auto dumps = dumps_of({{0, 1}}, {first + first + "send 0 1; send 0 1; recv 0 1; ?recv 0 1",
                                         second + second + "recv 0 0; recv 0 0; send 0 0"});
  for (const Id rank : ids(2)) shell.write(fmt::format("rank_{}", rank), pickled(dumps[rank]));
  shell.write("order.csv", "0F0,0F1,0B0,0B1\n1F0,1F1,1B0,1B1\n");
  const std::string text = shell("pipevet diagnose rank_? order.csv").out;
  CHECK_CONTAINS(text, "its last call: send 11 of g0 to rank 0 (stage 1, microbatch 0, backward), completed");
  CHECK_CONTAINS(text, "rank 0 waits in recv 12 of g0 from rank 1 (stage 0, microbatch 1, backward)");
  shell.write("other.csv", "0F0,0F1,0F2,0B0,0B1,0B2\n1F0,1F1,1F2,1B0,1B1,1B2\n");
  CHECK_CONTAINS(shell("pipevet diagnose rank_? other.csv").out, "for rank 0, other.csv is ignored");
  shell.write("three.csv", "0F0,0B0\n1F0,1B0\n2F0,2B0\n");
  CHECK_CONTAINS(shell("pipevet diagnose rank_? three.csv").out,
                 "3 pipeline ranks, which do not divide the 2 ranks");
}

TEST_CASE("the page draws each wait, and keeps a dump's text as text") {
  const Shell shell;
  auto dumps = dumps_of({{0, 1, 2}}, {"barrier 0; ?barrier 0", "barrier 0", "barrier 0; ?barrier 0"});
  for (const Id rank : ids(3)) {
    dumps[rank]["pg_config"]["0"]["desc"] = "<script>";
    shell.write(fmt::format("rank_{}", rank), pickled(dumps[rank]));
  }
  CHECK(shell("pipevet diagnose . --html waits.html").status == 1);
  const std::string page = read_file(shell.path("waits.html"));
  CHECK_CONTAINS(page, "<title>rank 2 waits in barrier 2 of &#60;script&#62;</title>");
  CHECK_CONTAINS(page, "<g class=\"culprit\">");
  CHECK_FALSE(contains(page, "<script"));
}

TEST_CASE("a run that hangs is explained in the same words") {
  const Shell shell;
  shell.write("hang.json", program(1, 1,
                                   {"r0: send a 1; r1: recv b 1; wait r0; wait r1",
                                    "r0: send a 0; r1: recv b 0; wait r0; wait r1"},
                                   R"({"inputs":["a"]})"));
  const std::string text = shell("pipevet run hang.json --force --timeout 0.2").out;
  CHECK_CONTAINS(text.substr(text.find("error[run]")), "is queued behind send 1 of pp to rank 1");
}

}  // namespace
}  // namespace pipevet::test
