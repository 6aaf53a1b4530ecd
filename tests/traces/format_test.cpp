// Holds traces to the trace event format, as strictly as Perfetto's importer does.

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "tests/shell.h"

namespace pipevet::test {
namespace {

class TraceChecker {
 public:
  /// What is wrong with it, a line each.
  std::string check(const nlohmann::json& trace) {
    for (const nlohmann::json& event : trace.at("traceEvents")) read(event);
    for (auto& [track, slices] : slices_) {
      std::ranges::sort(slices);
      need(named_.contains(track), "a track has no name");
      need(std::ranges::adjacent_find(slices, [](auto a, auto b) { return a.second > b.first; }) ==
               slices.end(),
           "slices overlap");
    }
    for (const auto& [id, ends] : flows_) {
      need(ends.size() == 2 && ends[0]["ph"] == "s" && ends[1]["ph"] == "f" &&
               ends[0]["name"] == ends[1]["name"],
           "a flow lacks an end");
      need(ends.front()["ts"] <= ends.back()["ts"], "a flow runs back in time");
      for (const nlohmann::json& end : ends) {
        const auto holds = [&](auto slice) {
          return slice.first <= ticks(end["ts"]) && ticks(end["ts"]) <= slice.second;
        };
        need(std::ranges::any_of(slices_[{end["pid"], end["tid"]}], holds), "a flow ends in no slice");
      }
    }
    return fmt::to_string(fmt::join(faults_, "\n"));
  }

 private:
  using Track = std::pair<int, int>;

  static std::int64_t ticks(const nlohmann::json& microseconds) {
    return std::llround(microseconds.get<double>() * 1000);
  }

  void need(bool met, const char* fault) {
    if (!met) faults_.insert(fault);
  }

  void read(const nlohmann::json& event) {
    const std::string phase = event.at("ph");
    need(event.at("name").is_string() && event.at("pid").is_number_unsigned() && event["pid"] > 0,
         "an event lacks its name or process");
    if (phase == "M") {
      if (event["name"] == "thread_name") named_.emplace(event["pid"], event.at("tid"));
      return need(event.at("args").size() == 1, "metadata lacks its value");
    }
    need(event.at("ts").is_number() && event["ts"] >= 0, "a time is no number from 0 up");
    if (phase == "X") {
      need(event.at("dur") >= 0, "a duration is negative");
      need(threads_.emplace(event.at("tid"), event["pid"]).first->second == event["pid"],
           "two processes share a thread");
      slices_[{event["pid"], event["tid"]}].emplace_back(ticks(event["ts"]),
                                                         ticks(event["ts"]) + ticks(event["dur"]));
    } else if (phase == "C") {
      need(std::ranges::all_of(event.at("args"), &nlohmann::json::is_number), "a counter is no number");
    } else {
      flows_[event.at("id")].push_back(event);
    }
  }

  std::set<std::string> faults_;
  std::set<Track> named_;
  std::map<int, int> threads_;
  std::map<Track, std::vector<std::pair<std::int64_t, std::int64_t>>> slices_;
  std::map<int, std::vector<nlohmann::json>> flows_;
};

TEST_CASE("every kind of trace keeps to the format") {
  const Shell shell;
  shell.write("hang.csv", "0F0,0RECV_B0,0SEND_F0,0B0\n1RECV_F0,1F0,1B0,1SEND_B0\n");
  nlohmann::json trace;
  for (const std::string& command : {
           std::string(
               "sim --schedule interleaved --pp 3 --microbatches 6 --cost F=0.1,B=0.3333333,p2p=0.07"),
           std::string("sim --schedule dualpipe --pp 4 --microbatches 8 --cost FB=2.5,p2p=0.1"),
           std::string("sim --schedule zbv --pp 3 --microbatches 6 --lowering ideal --cost p2p=0.3"),
           std::string("sim --schedule combined --pp 2 --microbatches 4 --layers 8 --ep 2 --tp 2 --expand "
                       "--cost collective=0.1"),
           std::string("sim hang.csv"),
           std::string("run --schedule combined --pp 2 --microbatches 4 --layers 4 --ep 2 --iterations 1"),
           std::string("run --schedule interleaved-zb --pp 2 --microbatches 4 --iterations 1"),
           "sim --gpu H100 --global-batch 128 --env OVERLAP=1 " +
               in_repository("examples/jobs/qwen3-235b.sh").string(),
       }) {
    CAPTURE(command);
    shell("rm -f t.json; pipevet " + command + " --trace t.json");
    trace = nlohmann::json::parse(read_file(shell.path("t.json")));
    CHECK(TraceChecker().check(trace) == "");
  }
  for (nlohmann::json& event : trace["traceEvents"]) {
    if (event["ph"] == "X") event["dur"] = 2 * event["dur"].get<double>();
  }
  CHECK(TraceChecker().check(trace) == "slices overlap");
}

}  // namespace
}  // namespace pipevet::test
