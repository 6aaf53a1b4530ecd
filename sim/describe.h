#pragma once

#include <string>

#include "sim/analysis.h"

/// Words for the parts of a program, in PyTorch's notation wherever it has one: `2F0` is stage 2's
/// forward of microbatch 0, and `2SEND_F0` sends its result. None of this runs for a sound check.
namespace pipevet::describe {

std::string pass(const Pass& pass);
/// A send or a receive, by its row of `messages`.
std::string message(const Analysis& analysis, Id row);
std::string step(const Analysis& analysis, Id step);
/// Any node of the graph that takes time.
std::string node(const Analysis& analysis, Id node);

/// "the activation of microbatch 1 from stage 0".
std::string product(const Product& product);
/// "buffer b3", or for a program made from cells, "the input of 2F0".
std::string buffer(const Program& program, Id buffer);
/// "pp with rank 1", or the communicator's name alone for its own queue.
std::string queue(const Program& program, const Queue& queue);

/// "schedule.csv:1:3" for a cell, or else "step 12", with its line if the file has several.
std::string where(const Program& program, Id step);
/// A step and where it is.
std::string cite(const Analysis& analysis, Id step);

}  // namespace pipevet::describe
