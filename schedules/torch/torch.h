#pragma once

#include <vector>

#include "schedules/order.h"
#include "schedules/request.h"

/// The schedules of torch.distributed.pipelining.
namespace pipevet::torch {

/// ScheduleInterleaved1F1B.
Order interleaved(const Request& request);
std::vector<Refusal> interleaved_refusals(const Request& request);

}  // namespace pipevet::torch
