#pragma once

#include <algorithm>
#include <array>
#include <string_view>
#include <vector>

#include "schedules/families/extra_warmup.h"
#include "schedules/families/request.h"
#include "schedules/ir/order.h"
#include "schedules/ir/period.h"
#include "schedules/lowering/torch_options.h"

/// The schedules of torch.distributed.pipelining.
namespace pipevet::torch {

/// The `--set` options of PyTorch's runtime, and so of any order that it lowers.
inline constexpr auto options =
    std::to_array<std::string_view>({"defer_pp_recv", "defer_reduce_grad_wait", "max_active_stages",
                                     "unshard_lookahead", "max_outstanding_sends"});
/// The `--set` options of `torch-interleaved`.
inline constexpr auto interleaved_options = [] {
  std::array<std::string_view, options.size() + 1> all{};
  *std::ranges::copy(options, all.begin()).out = ExtraWarmup::option;
  return all;
}();

/// How a request wants an order of this many rows lowered. Throws InvalidInput for a malformed option.
TorchOptions lowering_options(const Request& request, Id ranks);
/// An error for each of the request's options that its release of PyTorch does not have.
std::vector<Finding> missing_options(const Request& request);

/// Whether the lowering of an order that repeats does so too. A budget of sends looks back over all of them.
inline bool lowers_periodically(const Request& request) { return !request.text("max_outstanding_sends"); }

// The classes with one stage on a rank run loops of their own, and so give whole programs.

Program gpipe(const Request& request);
Program one_f_one_b(const Request& request);
std::vector<Refusal> one_f_one_b_refusals(const Request& request);

// The other classes hand an order to PyTorch's runtime.

Order looped_bfs(const Request& request);
Order interleaved(const Request& request);
/// The order of ScheduleInterleavedZeroBubble, which with one chunk is ZB1P.
Order interleaved_zero_bubble(const Request& request);
std::vector<Refusal> interleaved_refusals(const Request& request);
std::optional<Period> interleaved_period(const Request& request);
Order zbv(const Request& request);

}  // namespace pipevet::torch
