#pragma once

#include <functional>
#include <string>

#include "schedules/ir/order.h"
#include "sim/analysis.h"

/// Names for the parts of a program, in PyTorch's notation wherever it has one: `2F0` is stage 2's forward of
/// microbatch 0, and `2SEND_F0` sends its result. A check that finds nothing calls none of these.
namespace pipevet::describe {

/// The cell that the send or the receive at a row of Program::messages would be, going by the pass that fills
/// or reads its buffer.
std::optional<Action> cell_of(const Analysis& analysis, Id row);

/// Names a pass, as in "2F0".
std::string pass(const Pass& pass);
/// Names the send or the receive at a row of Program::messages, as in "2SEND_F0" or "send(b3 to 1)".
std::string message(const Analysis& analysis, Id row);
/// Names a step of any op.
std::string step(const Analysis& analysis, Id step);
/// Names a node of the graph that can take time: a step, a transfer or a meeting.
/// Its microbatches get the numbers that `renumber` gives them.
std::string node(const Analysis& analysis, Id node, const std::function<Id(Id mb)>& renumber = {});

/// Says that some ranks are in a deadlock, as in "ranks 0 and 1 wait for each other".
std::string deadlocked(const std::set<Id>& ranks);

/// Names a tensor between stages, as in "the activation of microbatch 1 from stage 0".
std::string product(const Product& product);
/// Names a buffer, as in "buffer b3", or in a program made from an order, "the input of 2F0".
std::string buffer(const Program& program, Id buffer);
/// Names a queue, as in "pp with rank 1". A communicator's own queue has the communicator's name alone.
std::string queue(const Program& program, const Queue& queue);

/// Says where a step comes from: "train.py:40" for captured code, "schedule.csv:1:3" for a cell, or else
/// "step 12", with its line if the file has several.
std::string where(const Program& program, Id step);
/// Names a step and says where it comes from, as in "2F0 (schedule.csv:3:1)".
std::string cite(const Analysis& analysis, Id step);

}  // namespace pipevet::describe
