#pragma once

#include <string>
#include <string_view>

namespace pipevet::report {

/// Whether this process runs in a job of GitHub Actions.
bool in_github_actions();

/// The findings of a `--json` answer, as the workflow commands that GitHub shows beside a file's lines.
/// `file` is the one that a finding points into unless it names another. It may be empty.
std::string annotations_of(std::string_view answer, const std::string& file);

}  // namespace pipevet::report
