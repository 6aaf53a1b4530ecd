#pragma once

#include "tools/cli/examination.h"

/// Each takes the words after the program's name, and throws InvalidInput.
namespace pipevet::cli {

Options read_options(const std::vector<std::string>& words);

/// For a library, which loads once and examines many times. `text` stands in for that of the file.
std::shared_ptr<Subject> load_subject(const std::vector<std::string>& words, std::optional<std::string> text);
/// The words are those of `check` or of `sim`.
Examination examine_subject(std::shared_ptr<const Subject> subject, const std::vector<std::string>& words);

/// Carries out the command, or prints its help.
Verdict dispatch(const std::vector<std::string>& words);

}  // namespace pipevet::cli
