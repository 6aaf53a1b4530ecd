#include "sim/graph/runtime.h"

#include <fmt/core.h>

#include "schedules/error.h"

namespace pipevet {

Runtime parse_runtime(std::string_view text) {
  if (text == "torch-lazy" || text == "torch-eager") return {.eager = text == "torch-eager"};
  throw InvalidInput(fmt::format("there is no runtime {}; choose torch-lazy or torch-eager", quote(text)));
}

std::string to_string(const Runtime& runtime) { return runtime.eager ? "torch-eager" : "torch-lazy"; }

}  // namespace pipevet
