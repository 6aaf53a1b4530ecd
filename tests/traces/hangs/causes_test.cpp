#include <fmt/core.h>

#include "tests/traces/hangs/recorder.h"

namespace pipevet::test {
namespace {

using Ranks = std::vector<Id>;

const std::vector<Ranks> one_pair{{0, 1}, {0, 1}};
const std::vector<Ranks> four_ranks{{0, 1, 2, 3}, {0, 1}, {2, 3}};

std::string steps_of(std::string_view step, int number) {
  std::string text;
  for (int i = 0; i < number; ++i) text += fmt::format("{};", step);
  return text;
}

TEST_CASE("a rank with nothing pending has stopped on its host, and its victims are counted") {
  const auto answer = explained(dumps_of(four_ranks, {"all_reduce 1; ?barrier 0", "all_reduce 1; ?barrier 0",
                                                      "all_reduce 2; ?all_reduce 2", "all_reduce 2"}));
  CHECK(answer.culprits == Ranks{3});
  CHECK_FALSE(answer.is_guess);
  CHECK_CONTAINS(
      told(answer),
      "rank 3 stopped on its host; 3 ranks wait for it\nits last call: all_reduce 1 of g2, completed");
  CHECK(answer.waits.size() == 3);
}

TEST_CASE("a rank that is in a collective which its peer has left has stopped on its device") {
  const auto answer =
      explained(dumps_of(one_pair, {"?all_reduce 0; ?all_reduce 0", "all_reduce 0; ?all_reduce 0"}));
  CHECK(answer.culprits == Ranks{0});
  CHECK_CONTAINS(
      told(answer),
      "stopped on its device; 1 rank waits for it\nit is stuck in all_reduce 1 of g0, which rank 1 finished");
}

TEST_CASE(
    "a root that is past its broadcast, or a send that was buffered, blames no rank that waits for another") {
  for (const auto& [early, late] : {std::pair{"broadcast 1", "?broadcast 1"}, {"send 1 1", "?recv 1 0"}}) {
    const auto answer = explained(
        dumps_of({{1, 2}, {0, 1}, {0, 1, 2}}, {fmt::format("barrier 2; {}; ?barrier 2", early),
                                               fmt::format("barrier 2; ?recv 0 2; {}", late), "barrier 2"}));
    CHECK(answer.culprits == Ranks{2});
  }
}

TEST_CASE("a call that all ranks have issued is a hang with no sure culprit, unless starts are recorded") {
  const auto blind =
      explained(dumps_of(four_ranks, {"?all_reduce 0", "?all_reduce 0", "?all_reduce 0", "?all_reduce 0"}));
  CHECK(blind.findings.verdict() == Verdict::fault);
  CHECK(blind.culprits.empty());
  CHECK_CONTAINS(told(blind), "TORCH_NCCL_ENABLE_TIMING=1");
  CHECK(explained(dumps_of(four_ranks, {"!all_reduce 0", "!all_reduce 0", "?all_reduce 0", "!all_reduce 0"}))
            .culprits == Ranks{2});
}

TEST_CASE("two groups that are entered in opposite orders make a cycle, whose culprit is a guess") {
  const auto answer =
      explained(dumps_of(one_pair, {"?all_reduce 0; ?barrier 1", "?barrier 1; ?all_reduce 0"}));
  CHECK_CONTAINS(
      told(answer),
      "deadlock: ranks 0 and 1 wait for each other\n"
      "rank 0: barrier 1 of g1 comes after all_reduce 1 of g0, which needs rank 1's all_reduce 1 of g0\n"
      "rank 1: all_reduce 1 of g0 comes after barrier 1 of g1, which needs rank 0's barrier 1 of g1\n");
  CHECK(answer.is_guess);
  CHECK_CONTAINS(told(answer), "best guess is rank 0 or rank 1");
}

TEST_CASE("earlier steps say which side is wrong") {
  const std::string first = steps_of("send 0 1; all_reduce 1; recv 0 1", 2);
  const std::string second = steps_of("recv 0 0; all_reduce 1; send 0 0", 2);
  const auto left_out = explained(dumps_of(
      one_pair, {first + "?all_reduce 1; ?recv 0 1", second + "?recv 0 0; ?all_reduce 1; ?send 0 0"}));
  CHECK(left_out.culprits == Ranks{0});
  CHECK_FALSE(left_out.is_guess);
  CHECK_CONTAINS(told(left_out),
                 "rank 0 left out the send to rank 1 on g0, which it made before all_reduce 3 of g1 in its "
                 "last 2 steps");

  const auto added = explained(dumps_of(one_pair, {first, second + "?barrier 1"}));
  CHECK_CONTAINS(told(added), "barrier 3 of g1 has no partner on rank 0");
  CHECK(added.is_guess);  // Rank 0 may have stopped just before a checkpoint.
  const auto longer = explained(dumps_of(
      one_pair, {steps_of("barrier 0;" + first, 2), steps_of("barrier 0;" + second, 2) + "?broadcast 1"}));
  CHECK(longer.culprits == Ranks{0, 1});
}

TEST_CASE("the rank that departs from the majority is at fault") {
  for (const auto& [odd, what] : {std::pair{"?broadcast 0", "kind"}, {"?all_reduce 0 9", "size"}}) {
    const auto answer =
        explained(dumps_of(four_ranks, {odd, "?all_reduce 0", "?all_reduce 0", "?all_reduce 0"}));
    CHECK(answer.culprits == Ranks{0});
    CHECK_CONTAINS(told(answer), fmt::format("collective 1 of g0 differ in {}", what));
    CHECK_CONTAINS(told(answer), "ranks 1, 2 and 3: all_reduce 1 of g0, with 8 Float");
  }
  const auto alone =
      explained(dumps_of(four_ranks, {"barrier 0; ?all_reduce 0", "barrier 0", "barrier 0", "barrier 0"}));
  CHECK(alone.culprits == Ranks{0});
  CHECK(alone.is_guess);
}

TEST_CASE("an all-to-all may have other sizes on each rank, as long as the totals agree") {
  std::vector dumps = dumps_of(one_pair, {"?all_to_all 0 5", "?all_to_all 0 7"});
  CHECK_CONTAINS(told(explained(dumps)), "has all its partners");
  dumps[1]["entries"][0]["output_sizes"][0][0] = 9;
  CHECK_CONTAINS(told(explained(dumps)), "differ in what they send and expect");
}

TEST_CASE("a batch does not meet a lone call") {
  CHECK_CONTAINS(told(explained(dumps_of(one_pair, {"?send 0 1,", "?recv 0 0"}))), "differ in batching");
  CHECK_CONTAINS(told(explained(dumps_of(one_pair, {"?send 0 1; send 0 1,", "recv 0 0,; ?recv 0 0,"}))),
                 "differ in batching");
}

TEST_CASE("a missing dump is blamed only where nothing else explains the wait") {
  std::vector dumps = dumps_of(
      four_ranks, {"barrier 0; ?barrier 0", "barrier 0; ?barrier 0", "barrier 0; ?barrier 0", "barrier 0"});
  dumps[1] = nullptr;
  CHECK(explained(dumps).culprits == Ranks{3});
  CHECK_CONTAINS(told(explained(dumps)), "there is no dump of rank 1");
  dumps[1] = dumps[0];
  dumps[3] = nullptr;
  CHECK_CONTAINS(told(explained(dumps)), "rank 3 is gone, and left no dump; 3 ranks wait for it");
  dumps[1] = dumps[2] = nullptr;
  CHECK(explained(dumps).findings.verdict() == Verdict::undecided);
}

TEST_CASE("dumps in which nothing is pending are ok only if they are all there and all say something") {
  std::vector dumps = dumps_of(one_pair, {"barrier 0", "barrier 0"});
  CHECK(explained(dumps).findings.verdict() == Verdict::ok);
  dumps[1] = nullptr;
  CHECK(explained(dumps).findings.verdict() == Verdict::undecided);
  CHECK(explained(dumps_of(one_pair, {"", ""})).findings.verdict() == Verdict::undecided);
  CHECK_CONTAINS(told(explained(dumps_of(one_pair, {"barrier 0; send 0 1", "barrier 0"}))),
                 "rank 1 never received");
}

TEST_CASE("a rank that waits in a smaller last batch, or in a scatter, is not blamed for a stopped host") {
  const std::string steps = steps_of("all_reduce 0; barrier 1; all_reduce 1; barrier 0", 3);
  CHECK(explained(dumps_of(one_pair, {steps, steps + "?all_reduce 0 4"})).culprits == Ranks{0});
  CHECK(explained(dumps_of(four_ranks, {"?scatter 0 32", "?scatter 0", "", "?scatter 0"})).culprits ==
        Ranks{2});
}

TEST_CASE("a rank with one more batch than all others is the guess") {
  const std::string steps = steps_of("all_reduce 0; barrier 0", 9);
  const auto answer = explained(dumps_of(four_ranks, {steps + "?all_reduce 0", steps, steps, steps}));
  CHECK(answer.culprits == Ranks{0});
  CHECK_CONTAINS(told(answer), "uneven data");
}

TEST_CASE("a broadcast that only its root has issued is not ok") {
  CHECK_CONTAINS(told(explained(dumps_of(one_pair, {"barrier 0; broadcast 0", "barrier 0"}))),
                 "undecided: rank 0 has completed broadcast 2 of g0, which rank 1 has not issued");
}

TEST_CASE("dumps from different moments blame nobody, and one from an earlier run is set aside") {
  const auto skewed = explained(dumps_of(one_pair, {"?barrier 0", "barrier 0; barrier 0; ?barrier 0"}));
  CHECK(skewed.findings.verdict() == Verdict::undecided);

  std::vector dumps =
      dumps_of(four_ranks, {"?barrier 0", "?barrier 0", "?barrier 0", "barrier 0; barrier 0"});
  constexpr std::int64_t now = 1'798'000'000'000'000'000;
  for (const Id rank : ids(4))
    dumps[rank]["entries"].back()["time_created_ns"] = now - (rank == 3 ? 86'400'000'000'000 : 0);
  CHECK_CONTAINS(told(explained(dumps)), "rank 3 is gone");
  CHECK_CONTAINS(told(explained(dumps)), "hours older");
}

TEST_CASE("dumps of a job that is moving blame nobody") {
  std::vector dumps = dumps_of(one_pair, {"barrier 0; barrier 0; ?barrier 0", "barrier 0; ?barrier 0"});
  CHECK(explained(dumps).culprits == Ranks{1});
  for (nlohmann::json& dump : dumps) dump["entries"][0]["retired"] = false;
  CHECK(explained(dumps).findings.verdict() == Verdict::undecided);
}

}  // namespace
}  // namespace pipevet::test
