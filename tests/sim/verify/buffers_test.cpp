#include <string>

#include "tests/support.h"

namespace pipevet::test {
namespace {

/// Rank 0's errors, beside a rank that does as it is told. `@` puts a step on a second stream.
std::string errors(std::string_view steps, std::string_view peer = "") {
  std::string text;
  for (const char c : steps) text += c == '@' ? R"({"stream":"side"})" : std::string(1, c);
  return run(program(0, 0, {text, peer}, R"({"inputs":["x"]})")).errors;
}

TEST_CASE("missing-wait after a launch") {
  CHECK(errors("r: recv a 1; k: kernel a>", "s: send x 0") == "missing-wait");
  CHECK(errors("r: recv a 1; k: kernel a>a", "s: send x 0") == "missing-wait");
  CHECK(errors("r: recv a 1; wait r @; k: kernel a>", "s: send x 0") == "missing-wait");
  CHECK(errors("r: recv a 1; wait r; k: kernel a>", "s: send x 0").empty());
  CHECK(errors("r: recv a 1; sync; k: kernel a> @", "s: send x 0").empty());
}

TEST_CASE("a wait covers the earlier launches of its queue, and of no other") {
  CHECK(errors("r: recv a 1; s: send x 1; wait s; k: kernel a>", "s: send x 0; r: recv a 0").empty());
  CHECK(errors("r: recv a 1; s: send a 1", "s: send x 0; r: recv a 0").empty());
  CHECK(errors("s: send x 1; r: recv a 1; wait s; k: kernel a>", "r: recv a 0; s: send x 0") ==
        "missing-wait");
}

TEST_CASE("an order that only the peer imposes does not count") {
  CHECK(errors(R"(r: recv a 1; s: send x 1 {"comm":"b"}; wait s; k: kernel a>)",
               R"(s: send x 0; wait s; r: recv a 0 {"comm":"b"})") == "missing-wait");
}

TEST_CASE("missing-wait between streams") {
  CHECK(errors("w: kernel >a @; k: kernel a>") == "missing-wait");
  CHECK(errors("e: record @; w: kernel >a @; wait e; k: kernel a>") == "missing-wait");
  CHECK(errors("w: kernel >a @; e: record @; wait e; k: kernel a>").empty());
  CHECK(errors("w: kernel >a @; s: send x 1 @; wait s; k: kernel a>", "r: recv a 0").empty());
  CHECK(errors("r: recv a 1; wait r @; e: record @; wait e; k: kernel a>", "s: send x 0").empty());
}

TEST_CASE("race") {
  CHECK(errors("s: send x 1; k: kernel >x", "r: recv a 0") == "race");
  CHECK(errors("s: send x 1; wait s; k: kernel >x", "r: recv a 0").empty());
  CHECK(errors("k: kernel x> @; r: recv x 1", "s: send x 0") == "race");
  CHECK(errors("k: kernel x>; r: recv x 1", "s: send x 0").empty());
  CHECK(errors("k: kernel >a @; j: kernel >a") == "race");
  CHECK(errors("k: kernel x> @; j: kernel x>; i: kernel >x") == "race");
  CHECK(errors("b: send x 1, recv x 1", "b: recv a 0, send x 0") == "race");
  CHECK(errors("b: recv a 1, recv a 1", "b: send x 0, send x 0") == "race");
  CHECK(errors("k: kernel x>x,x; c: all_reduce x>x", "c: all_reduce x>x").empty());
}

TEST_CASE("use-after-free") {
  CHECK(errors("s: send x 1; free x; wait s", "r: recv a 0") == "use-after-free");
  CHECK(errors("s: send x 1; wait s; free x", "r: recv a 0").empty());
  CHECK(errors("r: recv a 1; free a", "s: send x 0") == "use-after-free");
  CHECK(errors("k: kernel x> @; free x") == "use-after-free");
  CHECK(errors("free x; k: kernel x>") == "use-after-free");
  CHECK(errors("free x; free x") == "use-after-free");
  CHECK(errors("free x; w: kernel >x @; k: kernel x> @; free x @").empty());
}

TEST_CASE("a read of what was never written is a wrong tensor") {
  CHECK(errors("k: kernel a>") == "wrong-tensor");
  CHECK(errors("s: send a 1", "r: recv a 0") == "wrong-tensor");
  CHECK_CONTAINS(run("0F0,0SEND_F0,0B0,0REDUCE_GRAD\n1RECV_F0,1F0,1B0,1REDUCE_GRAD").text(),
                 "put 0RECV_B0 before 0B0");
}

TEST_CASE("legal hazards are warnings") {
  const Outcome outcome =
      run(program(0, 0, {"s: send x 1; free b", "r: recv a 0; sync"}, R"({"inputs":["x"]})"));
  CHECK(outcome.errors.empty());
  CHECK(outcome.warnings == "missing-wait use-after-free");
  CHECK(outcome.findings.size() == 2);
}

}  // namespace
}  // namespace pipevet::test
