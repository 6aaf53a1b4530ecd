// Each file of examples/faults says under which runtime it runs and what must be found.

#include <nlohmann/json.hpp>

#include "tests/support.h"

namespace pipevet::test {
namespace {

Outcome run_as_stated(const std::filesystem::path& path) {
  CAPTURE(path);
  const std::string text = read_file(path);
  const nlohmann::json source = nlohmann::json::parse(text)["source"];
  Outcome outcome = run(text, {.runtime = source["runtime"]});
  CHECK((outcome.errors.empty() ? "ok" : outcome.errors) == source["expect"].get<std::string>());
  return outcome;
}

TEST_CASE("each reported fault is found by its rule alone, and its mended twin is clean") {
  int pairs = 0;
  for (const auto& entry : std::filesystem::directory_iterator(in_repository("examples/faults"))) {
    std::filesystem::path path = entry.path();
    if (path.extension() != ".json" || path.stem().extension() == ".fixed") continue;
    CAPTURE(path);
    CHECK(run_as_stated(path).error_count > 0);
    CHECK(run_as_stated(path.replace_extension(".fixed.json")).findings.empty());
    ++pairs;
  }
  CHECK(pairs >= 15);
}

}  // namespace
}  // namespace pipevet::test
