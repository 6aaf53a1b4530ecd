// Random schedules on random meshes run two sound steps, and then one with a planted cause. The engine says
// where each rank stops, the dumps are written as PyTorch would, and the cause must come back.

#include <fmt/ranges.h>

#include "schedules/layers/mesh.h"
#include "tests/reference/dice.h"
#include "tests/traces/hangs/recorder.h"

namespace pipevet::test {
namespace {

using nlohmann::json;
using reference::Dice;

enum class Plant : std::uint8_t { nothing, host, device, kernel, gone, left_out, swapped, kind, size, dtype };

std::string random_job(Dice& dice) {
  const std::string schedule = dice.pick({"1f1b", "interleaved", "interleaved overlap_p2p_comm=true",
                                          "combined", "torch-gpipe", "torch-interleaved", "zbv"});
  const std::size_t pp = dice.between(2, 4);
  const std::size_t microbatches = pp * dice.between(1, 2);
  const std::string mesh = dice.pick({"", "tp=2", "dp=2", "ep=2", "tp=2 ep=2", "tp=4"});
  return fmt::format("{} pp={} microbatches={} {}", schedule, pp, microbatches,
                     mesh.empty() && schedule != "combined" ? "" : fmt::format("layers={} {}", 2 * pp, mesh));
}

Program unfolded(const BuiltProgram& schedule) {
  const Program program = schedule.program.value_or(Program());
  return program.folded ? unfold(program) : program;
}

/// One job, from its sound steps to its dumps.
class Trial {
 public:
  Trial(std::uint32_t seed, Plant plant)
      : dice_(seed),
        plant_(plant),
        job_(random_job(dice_)),
        sound_(unfolded(built(job_))),
        last_(sound_),
        runtime_(parse_runtime(dice_.pick({"torch-lazy", "torch-lazy", "torch-eager"}))),
        ring_(dice_.pick<std::size_t>({2000, 2000, 2000, 100})),
        is_timed_(plant == Plant::kernel) {}

  /// The dumps, or nothing if this seed gives no such hang.
  std::optional<std::vector<json>> dumps() {
    if (sound_.ranks.empty() || !Analysis(sound_, runtime_, {}).timeline.complete) return std::nullopt;
    const Launch& chosen = dice_.among(sound_.launches);
    step_ = chosen.step;
    rank_ = sound_.rank_of(step_);
    const bool is_collective = sound_.steps[step_].op == Op::collective;
    if (is_collective && sound_.member_count(chosen.comm) == 1) return std::nullopt;
    if ((plant_ == Plant::kind || plant_ == Plant::device) && !is_collective) return std::nullopt;
    if (plant_ == Plant::dtype && !is_collective) return std::nullopt;
    if ((plant_ == Plant::left_out || plant_ == Plant::swapped) && !edit()) return std::nullopt;

    const Analysis analysis(last_, runtime_, {});
    stop(analysis);
    if (plant_ != Plant::nothing && std::ranges::count(is_stuck_, true) == 0) return std::nullopt;
    std::vector<json> all;
    for (const Id rank : ids(count(sound_.ranks))) all.push_back(dump_of(analysis, rank));
    if (plant_ == Plant::gone) all[rank_] = nullptr;
    return all;
  }

  Id rank() const { return rank_; }
  std::string about() const {
    return fmt::format("{} under {}, ring {}, rank {} step {}", job_, to_string(runtime_), ring_, rank_,
                       sound_.index_of(step_));
  }

 private:
  /// Drops the chosen launch with its waits, or swaps it with the next one.
  bool edit() {
    BuiltProgram whole;
    whole.program = sound_;
    json text = json::parse(exported(whole, "program"));
    auto& steps = text["ranks"][rank_].get_ref<json::array_t&>();
    const auto chosen = steps.begin() + sound_.index_of(step_);
    if (plant_ == Plant::left_out) {
      std::erase_if(steps,
                    [id = (*chosen)["id"]](const json& step) { return step.value("id", json()) == id; });
    } else {
      const auto next =
          std::find_if(chosen + 1, steps.end(), [](const json& step) { return step.contains("comm"); });
      if (next == steps.end()) return false;
      std::swap(*chosen, *next);
      std::swap((*chosen)["id"], (*next)["id"]);
    }
    last_ = unfolded(parsed(text.dump()));
    return true;
  }

  /// Marks the nodes that never end: those that the engine leaves, and all that wait for the planted fault.
  void stop(const Analysis& analysis) {
    const Graph& graph = analysis.graph;
    std::vector<Id> open;
    for (const Id node : ids(graph.size())) {
      if (!analysis.timeline.spans[node].started()) open.push_back(node);
    }
    for (const Id row : ids(count(analysis.matching.meetings))) {
      const std::vector<Id>& steps = analysis.matching.meetings[row].steps;
      const auto differs = [&](Id step) {
        return last_.collective_of(step).kind != last_.collective_of(steps.front()).kind;
      };
      if (std::ranges::any_of(steps, differs)) open.push_back(graph.meeting_node(row));
    }
    const Id end = *last_.ranks[rank_].steps.end();
    if (plant_ == Plant::host || plant_ == Plant::gone || plant_ == Plant::kernel) {
      std::ranges::copy(ids(step_, end), std::back_inserter(open));
    } else if (plant_ == Plant::device) {
      std::ranges::copy(ids(step_ + 1, end), std::back_inserter(open));
    } else if (plant_ >= Plant::kind) {
      const Launch& launch = last_.launch_of(step_);
      open.push_back(launch.size == 0 ? graph.end_of(last_.steps[step_].arg)
                                      : graph.transfer_node(analysis.matching.transfer_of[launch.row]));
    }
    is_stuck_.assign(graph.size(), false);
    while (!open.empty()) {
      const Id node = open.back();
      open.pop_back();
      if (is_stuck_[node]) continue;
      is_stuck_[node] = true;
      std::ranges::copy(graph.successors(node), std::back_inserter(open));
    }
  }

  void record(Recorder& recorder, const Program& program, Id step, const std::string& state,
              bool is_planted) const {
    const Launch& launch = program.launch_of(step);
    const auto comm = static_cast<Id>(
        std::ranges::find(sound_.comms, program.comms[launch.comm].name, &Communicator::name) -
        sound_.comms.begin());
    const std::int64_t size = is_planted && plant_ == Plant::size ? 16 : 8;
    if (launch.size == 0) {
      std::string kind(name(program.collective_of(step).kind));
      if (is_planted && plant_ == Plant::kind) kind = kind == "all_reduce" ? "all_gather" : "all_reduce";
      if (is_planted && plant_ == Plant::size && (kind == "all_to_all" || kind == "barrier"))
        kind = "all_reduce";
      return recorder.collective(comm, kind, state, size,
                                 is_planted && plant_ == Plant::dtype ? "Half" : "Float");
    }
    std::vector<Recorder::Op> ops;
    for (const Id row : launch.messages())
      ops.push_back({program.messages[row].send, program.messages[row].peer, ops.empty() ? size : 8});
    recorder.p2p(comm, ops, launch.batched, state);
  }

  json dump_of(const Analysis& analysis, Id rank) const {
    std::vector<std::vector<Id>> groups;
    for (const Communicator& comm : sound_.comms) {
      groups.push_back(comm.members);
      if (comm.members.empty())
        std::ranges::copy(ids(count(sound_.ranks)), std::back_inserter(groups.back()));
    }
    Recorder recorder(rank, groups);
    for (int step = 0; step < 2; ++step) {
      for (const Id launch : sound_.ranks[rank].launches)
        record(recorder, sound_, sound_.launches[launch].step, "completed", false);
    }
    // The host runs ahead of the device, up to a sync that does not end.
    for (const Id step : last_.ranks[rank].steps) {
      if (last_.steps[step].op == Op::sync && is_stuck_[step]) break;
      if (step == step_ && plant_ == Plant::host) break;
      if (!is_launch(last_.steps[step].op)) continue;
      const bool is_frozen = step == step_ && plant_ == Plant::device;
      std::string state = is_timed_ && !is_stuck_[step] ? "started" : "scheduled";
      if (!is_frozen && !is_stuck_[analysis.graph.end_of(last_.steps[step].arg)]) state = "completed";
      record(recorder, last_, step, state, step == step_);
    }
    return recorder.dump(ring_);
  }

  Dice dice_;
  Plant plant_;
  std::string job_;
  Program sound_;
  Program last_;  ///< The program of the last step.
  Runtime runtime_;
  std::size_t ring_;
  bool is_timed_;
  Id rank_ = 0;
  Id step_ = 0;
  std::vector<bool> is_stuck_;
};

/// Plants one kind of cause. An answer that is no guess must name the planted rank alone, under one of the
/// rules.
void check_planted(Plant plant, std::string_view rules, double least_named) {
  int hangs = 0;
  int named = 0;
  int guessed = 0;
  for (int seed = 0; seed < scaled(plant == Plant::swapped ? 160 : 40); ++seed) {
    Trial trial(static_cast<std::uint32_t>(seed), plant);
    const std::optional<std::vector<json>> dumps = trial.dumps();
    if (!dumps) continue;
    const hangs::Explanation answer = explained(*dumps);
    INFO(fmt::format("seed {}: {}\n{}", seed, trial.about(), told(answer)));
    ++hangs;
    const Verdict verdict = answer.findings.verdict();
    const bool may_be_lost =
        verdict == Verdict::undecided && contains(told(answer), "raise TORCH_FR_BUFFER_SIZE");
    CHECK((verdict == (plant == Plant::nothing ? Verdict::ok : Verdict::fault) || may_be_lost));
    if (plant == Plant::nothing) continue;
    const bool is_right = answer.culprits == std::vector{trial.rank()} &&
                          contains(rules, name(answer.findings.listed().front().rule));
    CHECK((is_right || answer.is_guess || answer.culprits.empty()));
    named += is_right ? 1 : 0;
    guessed += !is_right && std::ranges::count(answer.culprits, trial.rank()) > 0 ? 1 : 0;
  }
  MESSAGE(fmt::format("of {} cases, {} name the rank alone, and {} more have it in a guess", hangs, named,
                      guessed));
  CHECK(hangs > scaled(40) / 10);
  CHECK(named >= least_named * hangs);
}

constexpr std::string_view slips = "deadlock unmatched-p2p collective-mismatch message-mismatch rank-stopped";

TEST_CASE("planted: a sound job is ok") { check_planted(Plant::nothing, "", 0); }
TEST_CASE("planted: a host stops") { check_planted(Plant::host, "rank-stopped", 0.8); }
TEST_CASE("planted: a device fails in a collective") { check_planted(Plant::device, "rank-stopped", 0.8); }
TEST_CASE("planted: a kernel never ends, with timing on") {
  check_planted(Plant::kernel, "rank-stopped", 0.6);
}
TEST_CASE("planted: a rank is gone") { check_planted(Plant::gone, "rank-stopped", 0.8); }
TEST_CASE("planted: a call is left out") { check_planted(Plant::left_out, slips, 0.6); }
TEST_CASE("planted: two calls are swapped") { check_planted(Plant::swapped, slips, 0.6); }
TEST_CASE("planted: another collective") { check_planted(Plant::kind, "collective-mismatch", 0.6); }
TEST_CASE("planted: another size") {
  check_planted(Plant::size, "collective-mismatch message-mismatch", 0.6);
}
TEST_CASE("planted: another dtype") { check_planted(Plant::dtype, "collective-mismatch", 0.6); }

}  // namespace
}  // namespace pipevet::test
