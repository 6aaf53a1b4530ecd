#include "tools/cli/completion.h"

#include <fmt/ranges.h>

#include <ranges>

#include "schedules/families/families.h"
#include "sim/cost/gpu.h"
#include "tools/cli/flags.h"

namespace pipevet::cli {

/// The script reads flags from the help, and so knows those of `capture` too, which Python declares.
std::string bash_completion() {
  return fmt::format(R"bash(_pipevet() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} choices=
  if ((COMP_CWORD == 1)); then
    choices='{} capture'
  elif [[ $word == -* ]]; then
    choices=$("${{COMP_WORDS[0]}}" "${{COMP_WORDS[1]}}" --help 2>/dev/null |
      sed -nE 's/^ +(-[a-z][A-Z ]*, *)?(--[a-z-]+).*/\2/p')
  elif [[ ${{COMP_WORDS[COMP_CWORD - 1]}} == --schedule ]]; then
    choices='{}'
  elif [[ ${{COMP_WORDS[COMP_CWORD - 1]}} == --gpu ]]; then
    choices='{}'
  fi
  COMPREPLY=($(compgen -W "$choices" -- "$word"))
}}
complete -o default -F _pipevet pipevet
)bash",
                     fmt::join(all_commands() | std::views::transform(&Command::name), " "),
                     fmt::join(schedule_names(), " "), fmt::join(gpu_names(), " "));
}

}  // namespace pipevet::cli
