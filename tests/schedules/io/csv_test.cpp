#include "tests/support.h"

namespace pipevet::test {
namespace {

constexpr std::string_view plain = "0F0,0B0\n1F0,1B0\n";

TEST_CASE("what PyTorch's loader accepts reads the same, with no warning") {
  for (const char* text :
       {"0F0,0B0\r\n1F0,1B0\r\n", "0F0,0B0\r1F0,1B0\r", "0F0,0B0\n1F0,1B0", "\"0F0\",0B0\n1F0,1B0\n",
        ",0F0,,0B0,\n1F0, ,1B0\n", " 000F00 ,\t0B0\n1F0,1B0\n"}) {
    CAPTURE(text);
    CHECK(exported(parsed(text), "order-csv") == plain);
    CHECK(run(text).findings.empty());
  }
  CHECK(exported(parsed("0F0,( 0F1 ; 0B0 )OVERLAP_F_B,0B1"), "order-csv") ==
        "0F0,(0F1;0B0)OVERLAP_F_B,0B1\n");
}

TEST_CASE("what only PyTorch's loader would trip over is read, with a warning") {
  for (const char* text :
       {"\xEF\xBB\xBF"
        "0F0,0B0\n1F0,1B0\n",
        "0F0,0B0\n1F0,1B0\n\n", "0F0,0B0,0REDUCE_GRAD\n1F0,1B0,1REDUCE_GRAD\n",
        "0F0,0SEND_F0,0RECV_B0,0B0,0REDUCE_GRAD,\n1RECV_F0,1F0,1B0,1SEND_B0,1REDUCE_GRAD\n"}) {
    CAPTURE(text);
    CHECK(exported(parsed(text), "order-csv") == plain);
    CHECK(run(text).errors.empty());
    CHECK_CONTAINS(run(text).text(), "PyTorch's loader");
  }
}

TEST_CASE("a row of empty cells is a rank") {
  CHECK(run("0F0,0B0\n,\n1F0,1B0\n").summary.ranks.size() == 3);
  CHECK(exported(parsed("0F0,0B0\n,,,\n1F0,1B0\n"), "order-csv") == "0F0,0B0\n,\n1F0,1B0\n");
}

TEST_CASE("a bad cell is refused with its line, its column and the cause") {
  CHECK_CONTAINS(refusal("0F0,0B0\n1F0,1F1junk"), "test:2:2: '1F1junk' is not an action");
  CHECK_CONTAINS(refusal("0F0;0B0"), "separated by commas");
  CHECK_CONTAINS(refusal("0f0"), "capitals");
  CHECK_CONTAINS(refusal("0F0,0BW0"), "old spelling");
  CHECK_CONTAINS(refusal("rank,step\n0F0"), "no header");
  CHECK_CONTAINS(refusal("0F"), "names no microbatch");
  CHECK_CONTAINS(refusal("-1F0"), "is not an action");
  CHECK_CONTAINS(refusal("(0F1;0B0)"), "must end in");
  CHECK_CONTAINS(refusal("()OVERLAP_F_B"), "is not an action");
  CHECK_CONTAINS(refusal("(0F1;0SEND_F1)OVERLAP_F_B"), "only passes");
  CHECK_CONTAINS(refusal("0F0,0B0\n\n1F0,1B0"), "test:2: PyTorch would take this blank line for a rank");
}

TEST_CASE("files that hold no schedule are refused") {
  CHECK_CONTAINS(refusal(" \n"), "empty");
  CHECK_CONTAINS(refusal("0UNSHARD"), "no passes");
  CHECK_CONTAINS(refusal("\xFF\xFE"
                         "0"),
                 "UTF-16");
  CHECK_CONTAINS(refusal(std::string_view("0F0\0", 4)), "not a UTF-8 text file");
}

TEST_CASE("sizes are checked before anything is allocated for them") {
  CHECK_CONTAINS(refusal("0F4000000000"), "too many forward passes");
  CHECK_CONTAINS(refusal("65536F0"), "too many stages");
  CHECK_CONTAINS(refusal("0F99999999999999999999"), "past the limit");
  CHECK_CONTAINS(refusal("60000F0,0F60000"), "test:1:2: too many forward passes");
}

}  // namespace
}  // namespace pipevet::test
