#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <random>
#include <vector>

#include "schedules/ir/order.h"
#include "schedules/ir/placement.h"

namespace pipevet::search {

/// Sums of costs that differ by less than this fraction are taken to be equal.
inline constexpr double rounding = 1e-10;

/// How long each pass of one stage takes, in the unit of the costs.
struct StageCosts {
  double forward = 1;  ///< The time of an F.
  double input = 1;    ///< The time of an I.
  double weight = 1;   ///< The time of a W.
};

/// What the search is asked to order: a pipeline's sizes, costs and memory limit.
struct Problem {
  Id pp = 1;
  Id vp = 1;
  Id microbatches = 1;
  Id limit = 1;                      ///< The most activations that a rank may hold at once.
  double latency = 0;                ///< The time of one transfer between ranks, in the unit of the costs.
  std::vector<StageCosts> stages{};  ///< The costs of each stage.
  /// For each microbatch, in the order in which they enter, the factor on its passes. Empty if all are alike.
  std::vector<double> factors{};
};

/// The passes of one kind on one stage, in the order of their microbatches. Where microbatches are alike,
/// nothing is lost by that order. The k-th pass of a chain needs only the k-th of other chains.
struct Chain {
  Id rank = 0;
  double cost = 0;  ///< The time of one of its passes, for a usual microbatch.
  int memory = 0;   ///< What each of its passes adds to the activations that the rank holds: 1, 0 or -1.
  Id remote_producer = none;  ///< The chain on another rank whose results this one takes, or `none`.
  /// The chains on the same rank whose results this one takes, padded with `none`.
  std::array<Id, 2> local_producers{none, none};
  Id remote_consumer = none;  ///< The chain on another rank that takes this one's results, or `none`.
};

/// An order in the search's own form: for each rank, the chain of each pass that it runs.
using Rows = std::vector<std::vector<Id>>;

/// An order with its makespan.
struct TimedOrder {
  Rows rows;
  double makespan = 0;
};

/// A problem with its stages placed on ranks, which makes it a job-shop problem. Its chains are numbered by
/// rank, then by chunk, then as F, I, W.
struct PlacedProblem {
  enum Kind : std::uint8_t { F, I, W };
  static constexpr Id kinds = 3;

  PlacedProblem(const Problem& problem, Placement chosen);

  /// The same problem with time running backwards: W takes an activation, and F gives it back.
  PlacedProblem reversed() const;

  /// The id of the chain of one kind of pass in a rank's chunk.
  Id chain(Id rank, Id chunk, Kind kind) const { return (((rank * vp) + chunk) * kinds) + kind; }
  Ids chains_of(Id rank) const { return ids(chain(rank, 0, F), chain(rank + 1, 0, F)); }
  static Kind kind_of(Id chain) { return static_cast<Kind>(chain % kinds); }
  Id chunk_of(Id chain) const { return chain / kinds % vp; }
  Id stage_of(Id chain) const { return stage_at(placement, pp, chains[chain].rank, chunk_of(chain)); }

  /// The number of passes over all ranks.
  Id passes() const { return count(chains) * microbatches; }
  /// The index, among all passes, of a chain's k-th.
  Id pass(Id chain, Id k) const { return (k * count(chains)) + chain; }
  /// The time of a chain's k-th pass.
  double cost(Id chain, Id k) const { return chains[chain].cost * factors[k]; }
  /// The time that a rank spends on a usual microbatch.
  double work_of(Id rank) const;
  /// The mean time of a pass.
  double mean_cost() const;

  /// For each pass of the first `first` microbatches, when it could start if each chain had its rank to
  /// itself and each chunk the whole limit. The result is indexed by `pass`.
  std::vector<double> earliest_starts(Id first) const;

  /// Whether a rank that starts with `held` activations stays within the limit as it runs a row.
  bool fits(const std::vector<Id>& row, int held = 0) const;
  /// Converts rows of chains to an order of actions.
  Order order_of(const Rows& rows) const;
  /// Converts an order to rows of chains, with each B as an I and a W. Absent if the order has another
  /// placement, or does not fit the limit.
  std::optional<Rows> rows_of(const Order& order) const;

  Placement placement;
  Id pp;
  Id vp;
  Id microbatches;
  Id limit;                     ///< The most activations that a rank may hold at once.
  double latency;               ///< The time of one transfer between ranks, in the unit of the costs.
  std::vector<double> factors;  ///< For each microbatch, the factor on its passes.
  std::vector<Chain> chains;
  std::vector<Id> flow;  ///< All chains in the order of the data, so that each comes after its producers.
};

/// Random numbers that are the same for a seed on every platform, which the standard's distributions are not.
class Random {
 public:
  explicit Random(std::uint64_t seed) : engine_(seed) {}

  std::uint64_t bits() { return engine_(); }
  /// An integer from 0 up to, and not including, `bound`.
  Id below(Id bound) { return static_cast<Id>(((bits() >> 32U) * bound) >> 32U); }
  /// A number from 0 up to, and not including, 1.
  double unit() { return static_cast<double>(bits() >> 11U) * 0x1p-53; }
  double between(double low, double high) { return low + ((high - low) * unit()); }

 private:
  std::mt19937_64 engine_;
};

}  // namespace pipevet::search
