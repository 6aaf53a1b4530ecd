#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "schedules/base/text.h"
#include "schedules/families/catalog.h"
#include "tests/reference/cases.h"
#include "tests/support.h"

namespace pipevet::test {
namespace {

using nlohmann::json;

TEST_CASE("ranks are grouped as Megatron groups them") {
  const json program =
      json::parse(exported(built("1f1b pp=2 microbatches=1 tp=2 cp=2 dp=2 ep=2 expand=true"), "program"));
  const json& comms = program["comms"];
  CHECK(program["ranks"].size() == 16);
  CHECK(comms["tp[10]"] == json{10, 11});
  CHECK(comms["cp[5]"] == json{5, 7});
  CHECK(comms["dp[9]"] == json{9, 11, 13, 15});
  CHECK(comms["ep[4]"] == json{4, 6});
  CHECK(comms["edp[3]"] == json{3, 7});
  CHECK(comms["pp[3]"] == json{3, 11});
  CHECK(comms["embd[3]"] == json{3, 11});
  CHECK(comms["world"].size() == 16);
}

TEST_CASE("on its own, ep is the number of ranks for each pipeline rank") {
  const auto ranks = [](std::string_view more) {
    return built(fmt::format("1f1b pp=2 microbatches=1 {}", more)).program.value_or(Program()).ranks.size();
  };
  CHECK(ranks("ep=4") == 8);
  CHECK(ranks("ep=4 dp=8") == 16);
  CHECK(ranks("ep=4 tp=2") == 16);
  CHECK(ranks("ep=4 tp=2 expert_tensor_parallel_size=1") == 8);
}

TEST_CASE("a wider mesh has no more steps to check, and its findings name real ranks") {
  const BuiltProgram wide = built("interleaved pp=2 microbatches=4 overlap_p2p_comm=false tp=8 dp=1024");
  const BuiltProgram narrow = built("interleaved pp=2 microbatches=4 overlap_p2p_comm=false tp=2 dp=2");
  CHECK(wide.program.value_or(Program()).steps.size() == narrow.program.value_or(Program()).steps.size());
  CHECK_CONTAINS(run(wide).text(1), "rank 8192, send 5 to rank 0");
}

TEST_CASE("each replica of a written-out mesh is checked on its own") {
  const char* const header = R"({"mesh":{"width":2},"forward_only":true})";
  const auto feeding = [&](int first, int second) {
    return run(program(
        2, 1,
        {fmt::format("0F0 >a; s: send a {}; sync", first), fmt::format("0F0 >a; s: send a {}; sync", second),
         fmt::format("r: recv a {}; sync; 1F0 a>", first - 2),
         fmt::format("r: recv a {}; sync; 1F0 a>", second - 2)},
        header));
  };
  CHECK(feeding(2, 3).findings.empty());
  CHECK_CONTAINS(feeding(3, 2).text(), "in another replica");
  CHECK_CONTAINS(run(program(1, 1, {"0F0", ""}, header)).text(), "in replica 1");
}

TEST_CASE("a mesh that does not fit its ranks is refused") {
  CHECK_CONTAINS(refusal(program(0, 0, {""}, R"({"mesh":{"width":2}})")), "does not fit 1 rank");
  CHECK_CONTAINS(refusal(program(0, 0, {""}, R"({"mesh":{"width":0,"folded":true}})")), "does not fit");
  CHECK_CONTAINS(refusal(program(0, 0, {""}, R"({"mesh":{"width":4000000000,"folded":true}})")),
                 "too many ranks");
  CHECK_CONTAINS(
      refusal(program(0, 0, {""}, R"({"mesh":{"width":4,"folded":true,"groups":{"tp":{"size":3}}}})")),
      "do not tile");
  CHECK_CONTAINS(
      refusal(program(1, 1, {R"(k: kernel > {"node":"attn.F","pass":{"op":"F","stage":0,"mb":0}})"})),
      "no step of its rank");
  CHECK_CONTAINS(refusal(program(1, 1, {R"(k: kernel > {"node":"attn.X"})"})), "there is no node");
}

std::string random_model(reference::Dice& dice) {
  std::string words = fmt::format("layers={} tp={} cp={} ep={}", 1 + dice.below(9), dice.pick({1, 1, 2}),
                                  dice.pick({1, 1, 2}), dice.pick({1, 2, 3}));
  for (const char* option :
       {"delay_wgrad_compute=1", "ep_overlap_early_attn_memory_release=1", "moe_layer_freq=2",
        "mtp_num_layers=1", "use_distributed_optimizer=1", "calculate_per_token_loss=1",
        "untie_embeddings_and_output_weights=0", "expert_tensor_parallel_size=1"}) {
    if (dice.one_in(3)) words += fmt::format(" {}", option);
  }
  return words;
}

/// What must not depend on how the ranks are written.
std::string essence(const Outcome& outcome) {
  const Summary& s = outcome.summary;
  // A file has no options left that could be ignored.
  auto warnings = split(outcome.warnings, ' ');
  std::erase_if(warnings, [](std::string_view rule) { return rule == "ignored-input" || rule.empty(); });
  return fmt::format("errors {}; warnings {}; complete {}; {:.6f} {:.6f} {:.6f} {:.6f} {}", outcome.errors,
                     fmt::join(warnings, " "), outcome.complete, s.makespan, s.bubble, s.communication.hidden,
                     s.communication.exposed, s.ranks.empty() ? 0 : s.ranks.back().peak_activations);
}

TEST_CASE("folded and written out, a program has the same verdict and time, also through its file") {
  const int cases = scaled(500);
  std::map<std::string, int> seen;
  for (int seed = 0; seed < cases; ++seed) {
    reference::Dice dice(static_cast<std::uint32_t>(seed));
    json source = dice.one_in(2) ? reference::built_in_program(dice) : reference::invented_program(dice);
    if (source["stages"] == 0) continue;
    const bool edited = dice.one_in(2);
    if (edited) {
      // An edit would move steps into and out of hooks, where they mean something else once expanded.
      for (json& steps : source["ranks"]) {
        for (json& step : steps) step.erase("hook");
      }
      reference::edit(source, dice);
    }
    const std::string words = random_model(dice);
    const Setup setup{
        .runtime =
            dice.pick({"torch-lazy", "torch-eager", "cold-start", "blocking", "ordered-launch", "buffered"}),
        .cost = "F=2,B=3,p2p=0.5,tp=0.25,cp=0.75,dp=4,embd=2,combine=1.5,kernel=1,collective=1"};
    INFO("seed ", seed, ": ", words, " under ", setup.runtime);

    const BuiltProgram folded = with_model(parsed(source.dump()), request(words));
    const BuiltProgram whole = with_model(parsed(source.dump()), request(words + " expand=true"));
    const Outcome outcome = run(folded, setup);
    REQUIRE(essence(run(whole, setup)) == essence(outcome));
    const Outcome from_folded_file =
        run(with_model(parsed(exported(folded, "program")), request("expand=true")), setup);
    REQUIRE(essence(run(exported(whole, "program"), setup)) == essence(from_folded_file));
    // A file ties a node to its pass by name, which is ambiguous if the pass is repeated.
    const bool is_ambiguous = contains(outcome.errors, "duplicate-pass");
    // The file has the expanded program alone, and so lacks the faults that expanding hides.
    const bool hides_fault = std::ranges::any_of(outcome.findings, [](const Finding& finding) {
      return !finding.details.empty() && contains(finding.details.back(), "once the passes are expanded");
    });
    if (!is_ambiguous && !hides_fault) REQUIRE(essence(from_folded_file) == essence(outcome));
    // Expanding makes no fault.
    if (run(source.dump()).errors.empty()) REQUIRE_MESSAGE(run(folded).errors.empty(), run(folded).text());
    ++seen[outcome.errors.empty() ? "ok" : "fault"];
    if (!outcome.complete) ++seen["hang"];
  }
  for (const char* outcome : {"ok", "fault", "hang"}) CHECK_MESSAGE(seen[outcome] > cases / 100, outcome);
}

}  // namespace
}  // namespace pipevet::test
