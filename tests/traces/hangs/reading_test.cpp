#include <fmt/core.h>

#include "tests/traces/hangs/recorder.h"
#include "traces/hangs/reading/dump.h"
#include "traces/hangs/reading/watchdog.h"

namespace pipevet::test {
namespace {

using nlohmann::json;
using namespace std::string_literals;

const std::vector<std::vector<Id>> two_ranks{{0, 1}};

std::vector<json> both_receive_first() {
  return dumps_of(two_ranks,
                  {"barrier 0; send 0 1; ?recv 0 1; ?send 0 1", "barrier 0; recv 0 0; ?recv 0 0; ?send 0 0"});
}

template <class Change>
std::vector<json> with_entries(std::vector<json> dumps, Change change) {
  for (json& dump : dumps) std::ranges::for_each(dump["entries"], change);
  return dumps;
}

void rename_library(json& entry, const std::string& library) {
  entry["profiling_name"] = library + entry["profiling_name"].get<std::string>().substr(4);
}

std::string refusal_of_dump(const std::string& bytes) {
  return refusal([&] { observed({bytes}); });
}

TEST_CASE("JSON and pickle give one answer") {
  const std::vector<json> dumps = both_receive_first();
  CHECK_CONTAINS(told(explained(dumps)), "is queued behind");
  CHECK(told(hangs::explain_hang(observed({dumps[0].dump(), dumps[1].dump(2)}))) == told(explained(dumps)));
}

TEST_CASE("a pickle that names or calls anything is refused") {
  // In protocols 2 and 4, these call os.system.
  CHECK_CONTAINS(refusal_of_dump("\x80\x02"
                                 "cos\nsystem\nX\x02\0\0\0id\x85R."s),
                 "holds more than plain data: byte 2");
  CHECK_CONTAINS(refusal_of_dump("\x80\x04\x8c\x02os\x8c\x06system\x93\x8c\x02id\x85R."s),
                 "holds more than plain data");
  for (const std::string& damaged : {"\x80\x02h\x05."s,
                                     "\x80\x02"
                                     "e."s,
                                     "\x80\x02N(Ne."s, "\x80\x02Nr\xff\xff\xff\xff."s, "\x80\x02NN."s}) {
    CHECK_CONTAINS(refusal_of_dump(damaged), "is damaged");
  }
  CHECK_CONTAINS(refusal_of_dump(pickled({{"loss", 1}})), "no dump");
}

TEST_CASE("a JSON dump that was mangled on its way is refused, and not misread") {
  json dump = both_receive_first()[0];
  CHECK(hangs::looks_like_dump({"```json\n" + dump.dump(), "rank_0"}));
  CHECK_CONTAINS(refusal_of_dump("```json\n" + dump.dump()), "Markdown fence");
  dump["entries"][1]["profiling_name"] = "nccl:send\u00a00->1";
  CHECK_CONTAINS(refusal_of_dump(dump.dump()), "which is no operation's");
}

TEST_CASE("a pickle cannot multiply its work by repeating an item") {
  std::string shapes = "](](";
  for (int i = 0; i < 5000; ++i) shapes += "K\x01";
  shapes += "eq\x01";
  for (int i = 0; i < 5000; ++i) shapes += "h\x01";
  const std::string bytes =
      "\x80\x04}(\x8c\x07"
      "entries](}(\x8c\x0binput_sizes"s +
      shapes + "eueu.";
  CHECK_CONTAINS(refusal_of_dump(bytes), "by repeating its items");
}

TEST_CASE("a dump that is cut short anywhere is read, is never ok, and is blamed only as a guess") {
  const std::vector<json> dumps = both_receive_first();
  const std::vector<json> sound = dumps_of(two_ranks, {"barrier 0; barrier 0", "barrier 0; barrier 0"});
  for (const std::vector<json>& job : {dumps, sound}) {
    for (const std::string& whole : {pickled(job[1]), job[1].dump()}) {
      for (std::size_t size = 0; size < whole.size(); size += 7) {
        const hangs::Explanation answer =
            hangs::explain_hang(observed({pickled(job[0]), whole.substr(0, size)}));
        INFO(fmt::format("{} bytes: {}", size, told(answer)));
        CHECK(answer.findings.verdict() != Verdict::ok);
        CHECK((answer.culprits.empty() || answer.is_guess));
        CHECK_CONTAINS(told(answer), "the dump is cut short for rank 1");
      }
    }
  }
}

TEST_CASE("rings that cover different periods are lined up at a collective, even with half of a batch done") {
  const std::vector<std::vector<Id>> groups{{0, 1, 2}};
  std::vector dumps = dumps_of(groups, {"send 0 1; barrier 0; send 0 1,; ?send 0 1,",
                                        "recv 0 0; barrier 0; ?recv 0 0, recv 0 2", "send 0 0; barrier 0"});
  dumps[1]["entries"].erase(0);
  dumps[2]["entries"].erase(0);
  const hangs::Explanation answer = explained(dumps);
  CHECK(answer.culprits == std::vector<Id>{2});
  CHECK(answer.waits.size() == 2);
}

TEST_CASE("the members of finished batches, which a dump of active entries keeps, are not pending") {
  std::vector<json> dumps;
  for (const Id rank : ids(2)) {
    Recorder recorder(rank, two_ranks);
    for (int i = 0; i < 3; ++i) recorder.p2p(0, {{true, 1 - rank}, {false, 1 - rank}}, true, "completed");
    recorder.p2p(0, {{rank == 0, 1 - rank}}, true, "completed");
    dumps.push_back(recorder.dump(2000, true));
  }
  CHECK(explained(dumps).findings.verdict() == Verdict::ok);
}

TEST_CASE("in a dump of active entries, a lone call after finished batches is pending") {
  const auto verdict = [](bool is_stuck) {
    std::vector<json> dumps;
    for (const Id rank : ids(2)) {
      Recorder recorder(rank, two_ranks);
      recorder.p2p(0, {{true, 1 - rank}, {false, 1 - rank}}, true, "completed");
      if (is_stuck && rank == 0) recorder.p2p(0, {{false, 1}}, false, "scheduled");
      dumps.push_back(recorder.dump(2000, true));
    }
    return explained(dumps).findings.verdict();
  };
  CHECK(verdict(false) == Verdict::ok);
  CHECK(verdict(true) == Verdict::fault);
}

TEST_CASE("the first versions have one counter, and may lack the groups and their status") {
  std::vector dumps = with_entries(both_receive_first(), [](json& entry) {
    entry["seq_id"] = entry["collective_seq_id"].get<int>() + entry["p2p_seq_id"].get<int>();
    for (const char* key : {"collective_seq_id", "p2p_seq_id", "process_group"}) entry.erase(key);
  });
  for (json& dump : dumps) dump = {{"version", "1.0"}, {"entries", dump["entries"]}};
  CHECK_CONTAINS(told(explained(dumps)), "deadlock: ranks 0 and 1");
}

TEST_CASE("where sends advance the count of collectives, unequal numbers blame no device") {
  const std::vector dumps = with_entries(
      dumps_of({{0, 1, 2}}, {"barrier 0; send 0 1; ?barrier 0", "barrier 0; recv 0 0; send 0 2; ?barrier 0",
                             "barrier 0; recv 0 1"}),
      [](json& entry) {
        entry["collective_seq_id"] = entry["collective_seq_id"].get<int>() + entry["p2p_seq_id"].get<int>();
      });
  CHECK(explained(dumps).culprits == std::vector<Id>{2});
}

TEST_CASE("nccl2 retires a batch when it is issued, so its end is known only from later calls") {
  const auto as_hook = [](json& entry) {
    rename_library(entry, "nccl2");
    if (contains(entry["profiling_name"].get<std::string>(), " "))
      entry.update({{"state", "scheduled"}, {"retired", true}});
  };
  const auto verdict = [&](const std::vector<std::string>& ranks) {
    return explained(with_entries(dumps_of(two_ranks, ranks), as_hook)).findings.verdict();
  };
  CHECK(verdict({"send 0 1; barrier 0", "recv 0 0; barrier 0"}) == Verdict::ok);
  CHECK(verdict({"recv 0 1; send 0 1", "recv 0 0; send 0 0"}) == Verdict::undecided);
  CHECK(verdict({"recv 0 1; send 0 1; ?barrier 0", "recv 0 0; send 0 0; ?barrier 0"}) == Verdict::undecided);
  CHECK(verdict({"barrier 0; recv 0 1", "barrier 0"}) == Verdict::fault);
}

TEST_CASE("gloo leaves every entry scheduled, and retires one that timed out") {
  const auto as_gloo = [](json& entry) {
    rename_library(entry, "gloo");
    entry["state"] = "scheduled";
  };
  const auto answer = [&](const std::vector<std::string>& ranks) {
    return explained(with_entries(dumps_of(two_ranks, ranks), as_gloo));
  };
  CHECK(answer({"barrier 0; all_reduce 0", "barrier 0; all_reduce 0"}).findings.verdict() == Verdict::ok);
  CHECK(answer({"barrier 0; all_reduce 0", "barrier 0"}).culprits == std::vector<Id>{1});
  CHECK_CONTAINS(told(answer({"barrier 0; all_reduce 0", "barrier 0; broadcast 0"})), "differ in kind");

  std::vector late =
      with_entries(dumps_of(two_ranks, {"barrier 0; barrier 0", "barrier 0; barrier 0"}), as_gloo);
  late[1]["entries"][0]["retired"] = false;
  CHECK(explained(late).findings.verdict() == Verdict::ok);

  std::vector two_of_three = with_entries(dumps_of(two_ranks, {"barrier 0", "barrier 0"}), as_gloo);
  for (json& dump : two_of_three) dump["pg_config"] = {{"", {{"ranks", "[0, 1, 2]"}}}};
  CHECK_CONTAINS(told(explained(two_of_three)), "undecided: there is no dump of rank 2");
}

TEST_CASE("a rank is found in a file's name, beside hosts, steps and extensions") {
  for (const char* path : {"comm_lib_trace_rank_12", "job7/_dump_12", "rank12.json.gz",
                           "node03_rank_12_step_400.pkl", "gpu-4.cluster_12"}) {
    CHECK_MESSAGE(hangs::rank_in_name(path) == 12, path);
  }
  CHECK_FALSE(hangs::rank_in_name("run3/trace.pkl"));
}

TEST_CASE("a dump under the name of a rank that is not in its groups is refused") {
  const std::string bytes = pickled(both_receive_first()[0]);
  CHECK_CONTAINS(refusal([&] { observed({"-", "-", bytes}); }), "name each file by its global rank");
}

std::string timeout_lines(std::string_view launcher, Id rank, Id sequence,
                          std::string_view work = "ALLREDUCE, NumelIn=8, NumelOut=8") {
  return fmt::format(
      "{0}[rank{1}]:[E101 00:00:00.0 ProcessGroupNCCL.cpp:1] [Rank {1}] Watchdog caught collective operation "
      "timeout: "
      "WorkNCCL(SeqNum={2}, OpType={3}, Timeout(ms)=9) ran for 10 milliseconds before timing out.\n"
      "{0}[rank{1}]:[E101 00:00:00.1 ProcessGroupNCCL.cpp:2] [PG ID 2 PG GUID 7(dp) Rank {1}]  failure "
      "detected by "
      "watchdog at work sequence id: {2} PG status: last enqueued work: {2}, last completed work: 1\n",
      launcher, rank, sequence, work);
}

hangs::Explanation from_log(const std::string& text) {
  hangs::WatchdogLog log;
  REQUIRE(log.read({text, "log"}));
  return hangs::explain_hang(log.observation());
}

TEST_CASE("a log is read behind any launcher's prefix, and the rank that did not time out is a guess") {
  for (const char* launcher : {"", " 3: ", "[1,3]<stderr>:", "\x1b[36m(Worker pid=9)\x1b[0m ",
                               "[default1]:", "node-2: 50%|##   |"}) {
    const hangs::Explanation answer = from_log(timeout_lines(launcher, 0, 5) + timeout_lines(launcher, 2, 5) +
                                               timeout_lines(launcher, 3, 5));
    CHECK_CONTAINS(told(answer), "hang: 3 ranks timed out\nranks 0, 2 and 3: allreduce 5 of dp");
    CHECK_CONTAINS(told(answer), "TORCH_FR_DUMP_TEMP_FILE");
    CHECK(answer.culprits == std::vector<Id>{1});
    CHECK(answer.is_guess);
  }
}

TEST_CASE("a log shows a mismatch, and a rank that is behind") {
  const std::string two = timeout_lines("", 0, 5) + timeout_lines("", 1, 5);
  const hangs::Explanation sizes =
      from_log(two + timeout_lines("", 2, 5, "ALLREDUCE, NumelIn=9, NumelOut=9"));
  CHECK(sizes.culprits == std::vector<Id>{2});
  CHECK_CONTAINS(told(sizes), "differ in size");
  CHECK_CONTAINS(told(from_log(two + timeout_lines("", 2, 4))), "rank 2 stopped on its device");
}

TEST_CASE("the log of one node blames no other, and a rank that raised is known without a watchdog's line") {
  CHECK(from_log(timeout_lines("", 2, 5) + timeout_lines("", 3, 5)).culprits.empty());
  const hangs::Explanation raised =
      from_log("[rank1]: Traceback (most recent call last):\n" + timeout_lines("", 0, 5));
  CHECK(raised.culprits == std::vector<Id>{1});
  CHECK_CONTAINS(told(raised), "rank 1's log says that it raised an exception");
}

TEST_CASE("coalesced gathers in a log are compared, and batches of messages are not") {
  const auto with = [](std::string_view first, std::string_view second) {
    return told(from_log(timeout_lines("", 0, 5, first) + timeout_lines("", 1, 5, second)));
  };
  CHECK_CONTAINS(with("COALESCED, NumelIn=4, NumelOut=8", "COALESCED, NumelIn=5, NumelOut=10"),
                 "differ in size");
  CHECK_CONTAINS(with("COALESCED, NumelIn=0, NumelOut=0", "COALESCED, NumelIn=5, NumelOut=5"),
                 "2 ranks timed out");
}

TEST_CASE("a ring that has lost its oldest pending calls blames nobody for the rest") {
  std::vector dumps =
      dumps_of({{0, 1}, {0, 1}}, {"barrier 0; ?recv 1 1; ?barrier 0", "barrier 0; ?barrier 0"});
  dumps[0]["entries"].erase(dumps[0]["entries"].begin(), dumps[0]["entries"].begin() + 2);
  CHECK(explained(dumps).findings.verdict() == Verdict::undecided);
  CHECK_CONTAINS(told(explained(dumps)), "raise TORCH_FR_BUFFER_SIZE");
}

TEST_CASE("a log whose lines were folded names no rank, and one with no timeout is undecided") {
  std::string folded = timeout_lines("", 0, 5) + timeout_lines("", 2, 5);
  folded.insert(folded.size() - 1, " [repeated 2x across cluster]");
  CHECK(from_log(folded).culprits.empty());
  const hangs::Explanation stuck = from_log(
      "[rank1]:[E1 ProcessGroupNCCL.cpp:3] [PG ID 0 Rank 1] ProcessGroupNCCL's watchdog got stuck for 480 "
      "seconds");
  CHECK(stuck.findings.verdict() == Verdict::undecided);
  CHECK_CONTAINS(told(stuck), "rank 1: its watchdog got stuck");
}

}  // namespace
}  // namespace pipevet::test
