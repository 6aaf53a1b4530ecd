// Each file of examples/faults says what must be found in it, and a program also under which runtime.

#include <nlohmann/json.hpp>

#include "tests/sim/tensor/blocks.h"

namespace pipevet::test {
namespace {

Outcome run_as_stated(const std::filesystem::path& path) {
  CAPTURE(path);
  const std::string text = read_file(path);
  if (path.extension() == ".block") {
    const Checked outcome = checked(text);
    CHECK_CONTAINS(text, "\n# expect: " + outcome.rules() + "\n");
    return static_cast<const Outcome&>(outcome);
  }
  const nlohmann::json source = nlohmann::json::parse(text)["source"];
  Outcome outcome = run(text, {.runtime = source["runtime"]});
  CHECK((outcome.errors.empty() ? "ok" : outcome.errors) == source["expect"].get<std::string>());
  return outcome;
}

TEST_CASE("each reported fault is found by its rule alone, and its mended twin is clean") {
  int pairs = 0;
  for (const auto& entry : std::filesystem::directory_iterator(in_repository("examples/faults"))) {
    std::filesystem::path path = entry.path();
    if (path.stem().extension() == ".fixed") continue;
    CAPTURE(path);
    CHECK(run_as_stated(path).error_count > 0);
    CHECK(run_as_stated(path.replace_extension(".fixed" + path.extension().string())).findings.empty());
    ++pairs;
  }
  CHECK(pairs >= 58);
}

TEST_CASE("each shipped block is right, also at the sizes of a real job") {
  const BlockSizes real{{"tp", 8},   {"cp", 4},     {"ep", 64}, {"dp", 128},
                        {"h", 7168}, {"f", 18'432}, {"d", 128}, {"vocabulary", 131'072}};
  int blocks = 0;
  for (const auto& entry : std::filesystem::directory_iterator(in_repository("examples/blocks"))) {
    CAPTURE(entry.path());
    const std::string text = read_file(entry.path());
    BlockSizes sizes = real;
    std::erase_if(sizes, [&](const auto& size) {
      return !tensor::declares(tensor::parse_block(text, ""), size.first);
    });
    CHECK(checked(text).rules() == "ok");
    CHECK(checked(text, sizes).rules() == "ok");
    ++blocks;
  }
  CHECK(blocks >= 6);
}

}  // namespace
}  // namespace pipevet::test
