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

TEST_CASE("the members of an all-to-all agree on its splits") {
  const auto expecting = [](std::string_view expects) {
    const std::string second = fmt::format(R"(c: all_to_all {{"sends":[5,7],"expects":{}}}; sync)", expects);
    const std::string text =
        program(0, 0, {R"(c: all_to_all {"sends":[1,3],"expects":[1,5]}; sync)", second});
    return run(exported(parsed(text), "program"));
  };
  CHECK(expecting("[3,7]").errors == "");
  CHECK(expecting("[]").errors == "");
  CHECK_CONTAINS(expecting("[4,7]").text(), "rank 0 sends 3 elements, and rank 1 expects 4");
}

TEST_CASE("what was found in a script's values is reported, unless its calls are at fault") {
  const auto with = [](std::string_view rule, std::string_view second) {
    const std::string header =
        fmt::format(R"({{"values":{{"findings":[{{"rule":"{}","message":"why","factor":0.25}}]}}}})", rule);
    return run(exported(parsed(program(0, 0, {"c: barrier; sync", second}, header)), "program"));
  };
  const Outcome scaled = with("grad-scale", "c: barrier; sync");
  REQUIRE(scaled.errors == "grad-scale");
  CHECK(scaled.findings[0].factor == 0.25);
  CHECK(with("grad-scale", "sync").errors == "collective-mismatch");
  CHECK(with("undecided", "c: barrier; sync").warnings == "undecided");
  CHECK(with("undecided", "sync").errors == "collective-mismatch");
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
