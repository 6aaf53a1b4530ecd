#pragma once

#include "schedules/job/shell/state.h"
#include "schedules/job/shell/syntax.h"

namespace pipevet::shell {

/// The words of a command: with substitutions made, split at blanks, and without quotes. No name of a
/// file is matched.
std::vector<std::string> expand_words(const std::vector<Word>& words, State& state);

/// The same for a word that is not split, such as the value in an assignment.
std::string expand_text(const Word& word, State& state);

/// A here-document, in which quotes are plain characters.
std::string expand_document(const Word& body, State& state);

/// What `$(command)` prints, if it only computes a name or a number. Otherwise a mark.
std::string output_of(std::string_view command, State& state);

/// `${name#pattern}` and the like: `edit` is what follows the name. Nothing for one that is not known.
std::optional<std::string> edited(const std::string& value, std::string_view edit, State& state);

}  // namespace pipevet::shell
