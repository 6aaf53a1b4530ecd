// The token game: try to start or end every step, again and again, until nothing moves.

#include "tests/model/model.h"

#include <algorithm>

#include "tests/model/world.h"

namespace pipevet::model {
namespace {

/// Absent for what has not happened yet.
using Time = std::optional<double>;

Time later(Time a, Time b) { return a && b ? Time(std::max(*a, *b)) : std::nullopt; }
Time after(Time time, double delay) { return time ? Time(*time + delay) : std::nullopt; }

/// What an operation does whose partner does not exist. If it goes on, only a cycle can hang the game.
enum class Unmatched : bool { hangs, goes_on };

class Game {
 public:
  Game(const World& world, const Costs& costs, Unmatched unmatched)
      : world_(world), costs_(costs), unmatched_(unmatched) {}

  /// The makespan, if every step ends.
  Time play() {
    for (bool moved = true; moved;) {
      moved = false;
      for (const Step& step : world_.steps) moved |= advance(step);
    }
    Time makespan = 0.0;
    for (const Step& step : world_.steps) makespan = later(makespan, ends_[&step]);
    return makespan;
  }

 private:
  bool advance(const Step& step) {
    if (ends_[&step]) return false;
    if (!starts_[&step]) return (starts_[&step] = start_of(step)).has_value();
    return (ends_[&step] = end_of(step)).has_value();
  }

  Time start_of(const Step& step) {
    Time start = 0.0;
    for (const Step* earlier = &step; start && earlier->index > 0;) {
      if (step.follows(*--earlier)) start = later(start, ends_[earlier]);
    }
    return start;
  }

  Time end_of(const Step& step) {
    const Time start = starts_[&step];
    if (step.op == "p2p") return end_of_transfers(step);
    if (step.op == "collective") {
      if (step.collective.lacks_member && unmatched_ == Unmatched::hangs) return std::nullopt;
      Time all_started = start;
      for (const Step* call : step.collective.calls) all_started = later(all_started, starts_[call]);
      return after(all_started, cost("collective"));
    }
    if (step.op == "FB" && !costs_.contains("FB")) return after(start, cost("F") + cost(step.passes[1].kind));
    return after(start, cost(step.op));
  }

  Time end_of_transfers(const Step& step) {
    Time end = starts_[&step];
    for (const Message& message : step.messages) {
      if (message.partner != nullptr) {
        end = later(end, after(later(starts_[&step], starts_[message.partner_step]), cost("p2p")));
      } else if (unmatched_ == Unmatched::hangs) {
        return std::nullopt;
      }
    }
    return end;
  }

  double cost(const std::string& key) const { return costs_.contains(key) ? costs_.at(key) : 0; }

  const World& world_;
  const Costs& costs_;
  Unmatched unmatched_;
  std::map<const Step*, Time> starts_;
  std::map<const Step*, Time> ends_;
};

}  // namespace

Verdict interpret(const nlohmann::json& program, const std::string& runtime, const Costs& costs) {
  const World world = read_world(program, runtime);
  Verdict verdict;
  check_passes(world, verdict);
  check_launches(world, verdict);
  check_buffers(world, verdict);
  verdict.makespan = Game(world, costs, Unmatched::hangs).play();
  if (!verdict.makespan && !Game(world, costs, Unmatched::goes_on).play()) verdict.add("deadlock");
  return verdict;
}

}  // namespace pipevet::model
