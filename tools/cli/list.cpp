#include "tools/cli/commands.h"
#include "tools/cli/json.h"
#include "tools/cli/tables.h"
#include "tools/cli/text.h"

namespace pipevet::cli {

Verdict list(const Options& options) {
  print(options.json ? families_json() : families_text(screen_of(stdout)));
  return Verdict::ok;
}

}  // namespace pipevet::cli
