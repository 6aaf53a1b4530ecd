#include "traces/hangs/reading/texts.h"

#include <fmt/core.h>

namespace pipevet::hangs {

std::string site_of(std::string_view file, std::int64_t line) {
  if (!file.ends_with(".py") || file.ends_with("/contextlib.py")) return {};
  // The schedules of torch.distributed.pipelining and the hooks of FSDP are callers like any other.
  const bool is_torch = file.find("/torch/") != std::string_view::npos;
  const bool is_caller =
      file.find("/pipelining/") != std::string_view::npos || file.find("/fsdp/") != std::string_view::npos;
  return is_torch && !is_caller ? "" : fmt::format("{}:{}", file.substr(file.rfind('/') + 1), line);
}

}  // namespace pipevet::hangs
