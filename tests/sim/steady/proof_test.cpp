// Ranges of microbatches that have no end.

#include "sim/steady/proof.h"

#include <fmt/core.h>

#include "schedules/families/catalog.h"
#include "schedules/families/extra_warmup.h"
#include "sim/search/problem.h"
#include "sim/verify/sweep.h"
#include "tests/shell.h"

namespace pipevet::test {
namespace {

SweepReport up_to(Id last, std::string_view words, const std::string& assertion = "True") {
  return verify(Sweep{request(words), {{"microbatches", 1, last}}},
                {.assertions = {parse_expression(assertion)}});
}

/// `ok`, `undecided`, or the smallest count that fails.
std::string proof_of(std::string_view words, const std::string& assertion = "True") {
  const SweepReport report = up_to(none, words, assertion);
  if (report.verdict() != Verdict::fault) return std::string(name(report.verdict()));
  return std::to_string(report.example.value_or(Request()).microbatches);
}

TEST_CASE("every family with a steady state is proved for all counts, and no other") {
  for (const Family& family : all_families()) {
    CAPTURE(family.name);
    CHECK(proof_of(fmt::format("{} pp=4", family.name)) == (family.period == nullptr ? "undecided" : "ok"));
  }
  CHECK(proof_of("dualpipe pp=3") == "undecided");
  CHECK(up_to(none, "torch-dualpipev pp=40 max_outstanding_sends=4").passed > 0);
  CHECK(proof_of("1f1b pp=2 " + std::string(ExtraWarmup::option) + "=1000") != "ok");
}

TEST_CASE("each remainder of the group is tried, and each odd count that PyTorch takes") {
  const char* groups = "interleaved pp=2 microbatch_group_size_per_vp_stage=5";
  CHECK(proof_of(groups, "microbatches % 5 != 1") == "ok");
  CHECK(proof_of(groups, "microbatches % 5 != 3") == "8");
  CHECK(proof_of(groups, "microbatches % 5 != 4 or microbatches < 40") == "44");
  CHECK(proof_of("torch-interleaved pp=8", "microbatches != 63") == "63");
  CHECK(proof_of("torch-interleaved pp=8", "microbatches < 64 or microbatches % 8 == 0") == "ok");
}

TEST_CASE("an assertion that tells periods apart is decided, or is undecided") {
  const auto of_forwards = [](const std::string& claim) {
    return proof_of("1f1b pp=2", "forward is None or " + claim);
  };
  CHECK(of_forwards("0 <= forward.mb and forward.mb < microbatches") == "ok");
  CHECK(of_forwards("forward.mb // 3 * 3 + forward.mb % 3 == forward.mb") == "ok");
  CHECK(of_forwards("forward.mb != 50") == "51");
  CHECK(of_forwards("microbatches - forward.mb != 40") == "40");
  for (const char* late :
       {"forward.mb != 5000", "forward.mb % 5001 != 5000", "forward.mb - 5000", "microbatches < 5000",
        "forward.mb * (microbatches - forward.mb) < 1000000", "forward.mb // 5000 == 0",
        "5000 // (forward.mb + 1) > 0", "[forward.mb] != [5000]", "-forward.mb > -5000",
        "microbatches * 10000000000000000 > 0"}) {
    CHECK_MESSAGE(of_forwards(late) == "undecided", late);
  }
}

// NOLINTNEXTLINE(misc-no-recursion): the depth falls with each call.
std::string any_number(search::Random& random, Id depth) {
  const std::array leaves{std::string("forward.mb"), std::string("microbatches"), std::string("rank"),
                          std::to_string(1 + random.below(6)), std::to_string(random.below(130))};
  if (depth == 0 || random.below(4) == 0) return leaves.at(random.below(count(leaves)));
  const std::string left = any_number(random, depth - 1);
  const std::array signs{"+", "-", "-", "*", "//", "%"};
  const char* sign = signs.at(random.below(count(signs)));
  return fmt::format("({} {} {})", left, sign, any_number(random, depth - 1));
}

TEST_CASE("what is proved of a random assertion is so at every count that can be tried") {
  search::Random random(21);
  std::map<Verdict, int> verdicts;
  for (int round = 0; round < scaled(120); ++round) {
    const std::array families{"1f1b pp=2", "combined pp=2", "dualpipe pp=2"};
    const char* words = families.at(random.below(count(families)));
    const std::array signs{"!=", "!=", "<", "<=", ">", ">="};
    const std::string left = any_number(random, 2);
    const char* sign = signs.at(random.below(count(signs)));
    const std::string assertion =
        fmt::format("forward is None or {} {} {}", left, sign, any_number(random, 1));
    CAPTURE(words);
    CAPTURE(assertion);
    const SweepReport open = up_to(none, words, assertion);
    ++verdicts[open.verdict()];
    if (open.verdict() == Verdict::undecided) continue;
    const SweepReport tried =
        up_to(open.verdict() == Verdict::ok ? 200 : open.example.value_or(Request()).microbatches, words,
              assertion);
    CHECK(tried.verdict() == open.verdict());
    CHECK(tried.example.value_or(Request()).microbatches == open.example.value_or(Request()).microbatches);
  }
  CHECK((verdicts[Verdict::ok] > 0 && verdicts[Verdict::fault] > 0));
}

TEST_CASE("a range with no end says what it has proved") {
  const Shell shell;
  const std::string check = "pipevet check --schedule combined --pp 2..3 --microbatches 4.. ";
  CHECK_CONTAINS(shell(check).out, "ok: no faults in 2 settings with any number of microbatches from 4 up");
  CHECK(shell(check + "--json").answer()["sweep"]["proved"] == 2);
  const auto late = shell(check + "--assert 'microbatches < 5000'");
  CHECK(late.status == 3);
  CHECK_CONTAINS(late.out, "because an assertion can tell one period from the next");
  CHECK_CONTAINS(shell("pipevet check --schedule dualpipe --pp 2..5 --microbatches 4..").out,
                 "skipped 2 where it takes none");
  CHECK_CONTAINS(shell(check + "--unroll").err, "cannot be unrolled");
  CHECK_CONTAINS(shell(check + "--vp 2..").err, "only the range of the microbatches");
}

}  // namespace
}  // namespace pipevet::test
