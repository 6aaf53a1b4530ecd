#pragma once

#include "schedules/job/shell/state.h"
#include "schedules/job/shell/syntax.h"

namespace pipevet::shell {

/// Values for a script's variables, from outside it.
using Environment = std::map<std::string, std::string, std::less<>>;

/// The name that a word such as `A=1`, `A+=(x y)` or `A[k]=1` assigns to, or nothing.
std::string_view assigned_name(std::string_view word);

/// Carries one out. Where the value cannot be known and `given` has the name, that value stands in.
void assign(const Word& word, const Environment& given, State& state);

}  // namespace pipevet::shell
