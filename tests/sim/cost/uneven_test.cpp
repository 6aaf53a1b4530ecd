// Microbatches that are not alike: by a factor in `--cost`, or by the lengths of a job's sequences.

#include "tests/shell.h"
#include "tests/sim/cost/predicted.h"
#include "tests/tools/small_job.h"

namespace pipevet::test {
namespace {

Job with_lengths(const std::string& flags, const std::string& lengths) {
  Job job = job_from(dense_model + flags);
  set_lengths(job, {lengths, "lengths.txt"});
  return job;
}

std::string lines(int number, const std::string& line) {
  std::string text;
  for (int i = 0; i < number; ++i) text += line + "\n";
  return text;
}

std::vector<double> totals(const std::vector<Tokens>& microbatches) {
  const auto all = std::views::transform(microbatches, &Tokens::total);
  return {all.begin(), all.end()};
}

TEST_CASE("a microbatch's factor scales its passes, whole, combined or in layers") {
  const auto makespan = [](const char* request, const std::string& cost) {
    return run(built(request, Lowering::ideal), {.cost = cost}).summary.makespan;
  };
  CHECK(makespan("1f1b pp=1 microbatches=3", "F=1,B=2,mb@1=4") == 3 * (1 + 4 + 1));
  CHECK(makespan("1f1b pp=4 microbatches=1", "F=1,B=2,p2p=1,mb@0=2") == (2 * 4 * 3) + 6);
  const std::string all_doubled = "F=1,B=2,FB=2.5,mb@0=2,mb@1=2,mb@2=2,mb@3=2";
  CHECK(makespan("combined pp=2 microbatches=4", all_doubled) ==
        2 * makespan("combined pp=2 microbatches=4", "F=1,B=2,FB=2.5"));
  CHECK(makespan("1f1b pp=2 microbatches=4 layers=4", all_doubled) ==
        2 * makespan("1f1b pp=2 microbatches=4 layers=4", "F=1,B=2"));

  const Shell shell;
  const std::string sim = "pipevet sim --schedule 1f1b --pp 2 --microbatches 4 --cost ";
  CHECK_CONTAINS(shell(sim + "mb@4=2").out, "mb@4 is ignored, because the last microbatch is 3");
  CHECK_CONTAINS(shell(sim + "mb=2").err, "expected mb@K=FACTOR");
}

TEST_CASE("sequences that are all alike cost what a job of that length does") {
  for (const auto& [length, flags] : {std::pair{"4096", "pp=2 "}, {"1024", "pp=1 "}}) {
    const Predicted given = predicted(with_lengths(flags, lines(32, length)));
    const Predicted plain = predicted(dense_model + flags + "--seq-length " + length);
    CHECK(given.step_s == doctest::Approx(plain.step_s));
    CHECK(given.tflops == doctest::Approx(plain.tflops));
    CHECK(given.peak_gib() == doctest::Approx(plain.peak_gib()));
  }
}

TEST_CASE("packed documents attend only to themselves, and keep as much") {
  const Predicted packed = predicted(with_lengths("", lines(32, "1024 1024\t2048  # three documents")));
  CHECK(packed.step_s < predicted(dense_model).step_s);
  CHECK(packed.peak_gib() == predicted(dense_model).peak_gib());
}

TEST_CASE("the slowest replica sets the time, and the fullest the memory") {
  // Two replicas take turns. The second has more work, and the first the longest sequence.
  const Job job = with_lengths("--world-size 2 --global-batch-size 6", "4000\n3000\n10\n3000\n10\n3000\n");
  const auto [slowest, fullest] = deal_microbatches(job);
  CHECK(totals(slowest) == std::vector<double>{3000, 3000, 3000});
  CHECK(totals(fullest.front()) == std::vector<double>{4000, 10, 10});
  CHECK(predicted(job).peak_gib() == predicted(dense_model + "--world-size 2 --seq-length 4000").peak_gib());

  // The second replica's first rank holds the most, and the first replica's last.
  const std::string deep = "--world-size 8 pp=4 --global-batch-size 8 ";
  const Predicted mixed = predicted(with_lengths(deep, "4096\n2000\n" + lines(3, "10\n2000")));
  CHECK(mixed.peaks[0].total() == predicted(dense_model + deep + "--seq-length 2000").peaks[0].total() +
                                      (2 * 2048 * 2 * (4096 - 2000)));  // Messages have their full length.
  CHECK(mixed.peaks[3].total() == predicted(dense_model + deep).peaks[3].total());

  Job experts = job_from(sparse_model + "--world-size 2 --global-batch-size 6 ep=2");
  experts.batch.lengths = job.batch.lengths;
  CHECK(totals(deal_microbatches(experts).slowest) == std::vector<double>{4000, 3000, 3000});
}

TEST_CASE("under a budget of tokens, short sequences make fewer microbatches") {
  const Job job =
      with_lengths("--world-size 1 --global-batch-size 5 --microbatch-tokens 4096 --shorter-sequences",
                   "3000\n1000\n2000\n1500\n500\n");
  CHECK(job.microbatches() == 2);
  CHECK(totals(deal_microbatches(job).slowest) == std::vector<double>{4000, 4000});
  CHECK(job.assumed ==
        std::vector<std::string>{"the first 5 sequences of lengths.txt are a step, with 8000 tokens in all"});
}

TEST_CASE("a file of lengths is checked") {
  const Shell shell;
  const auto error = [&](const std::string& text) {
    shell.write("lengths.txt", text);
    const auto result = shell("pipevet sim --gpu H100 --lengths lengths.txt -- " + small_job);
    return result.status == 2 ? result.err : "";
  };
  CHECK(error("\xEF\xBB\xBF" + lines(9, "64 64\r")) == "");
  CHECK_CONTAINS(error(lines(7, "64")), "a step has 8 sequences, and this file has a line for only 7");
  CHECK_CONTAINS(error("64\n100 29\n"), "lengths.txt:2: error: this line is one sequence of 129 tokens");
  CHECK_CONTAINS(error("length\n"), "not 'length'");
  CHECK_CONTAINS(error("1,024\n"), "not '1,024'");
  shell.write("lengths.txt", lines(8, "64"));
  CHECK_CONTAINS(shell("pipevet check --lengths lengths.txt -- " + small_job).out, "--lengths is ignored");
}

}  // namespace
}  // namespace pipevet::test
