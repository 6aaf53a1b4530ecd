// The fields that a capture adds to a program.

#include <fmt/core.h>

#include "tests/support.h"

namespace pipevet::test {
namespace {

std::string with_note(std::string_view rule, int rank, int step) {
  return fmt::format(R"({{"notes":[{{"rule":"{}","message":"why","rank":{},"step":{},"at":"a.py:9"}}]}})",
                     rule, rank, step);
}

TEST_CASE("findings point at the code that issued a step") {
  const std::string text = program(0, 0,
                                   {R"j(c: barrier {"at":"src/a.py:3","call":"reduce(sum)"}; sync)j",
                                    R"j(c: barrier {"at":"src/b.py:7","call":"reduce(max)"}; sync)j"});
  for (const Outcome& outcome : {run(text), run(exported(parsed(text), "program"))}) {
    REQUIRE(outcome.errors == "collective-mismatch");
    CHECK(locate(outcome.findings[0].file, outcome.findings[0].place) == "src/b.py:7");
    CHECK_CONTAINS(outcome.text(), "reduce(sum) c on dp (a.py:3)");
  }
}

TEST_CASE("a launch may use further buffers") {
  const auto errors = [](std::string_view steps) {
    return run(exported(parsed(program(0, 0, {steps})), "program")).errors;
  };
  CHECK(errors(R"(c: all_gather >a {"writes":["b"]}; k: kernel b>; wait c)") == "missing-wait");
  CHECK(errors(R"(c: all_gather >a {"writes":["b"]}; wait c; k: kernel b>)") == "");
  CHECK(errors(R"(j: kernel >b; c: all_gather >a {"reads":["b"]}; k: kernel >b; wait c)") == "race");
}

TEST_CASE("a fault that rests on a step in doubt is a warning") {
  const auto differing = [](const std::string& header) {
    return run(
        exported(parsed(program(0, 0, {"c: barrier; sync", "c: broadcast; sync"}, header)), "program"));
  };
  CHECK(differing(with_note("undecided", 0, 1)).errors == "collective-mismatch");
  CHECK(differing(with_note("undecided", 0, 0)).errors == "");
  CHECK(differing(with_note("undecided", 0, 0)).warnings == "undecided collective-mismatch");

  const auto lacking = [](const std::string& header) {
    return run(program(0, 0, {"c: barrier; sync", "sync"}, header));
  };
  CHECK(lacking(with_note("undecided", 0, 1)).errors == "collective-mismatch");
  CHECK(lacking(with_note("undecided", 1, 1)).errors == "");
  CHECK(lacking(with_note("exception", 1, 1)).findings.size() == 1);
  CHECK_CONTAINS(refusal([&] { lacking(with_note("exception", 2, 0)); }), "there is no rank 2");
  CHECK_CONTAINS(refusal([&] { lacking(with_note("mood", 0, 0)); }), "the name of a `rule`");
}

}  // namespace
}  // namespace pipevet::test
