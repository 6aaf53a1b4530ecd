// The expansion against what Megatron-Core's own classes did.

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "schedules/base/text.h"
#include "schedules/families/catalog.h"
#include "schedules/ir/builder.h"
#include "schedules/layers/expand.h"
#include "schedules/layers/layout.h"
#include "tests/support.h"

namespace pipevet::test {
namespace {

using nlohmann::json;

json recorded(std::string_view name) {
  return json::parse(read_file(in_repository("tests/fixtures/megatron") / name));
}

/// One step with a kernel for each hook. Its forward is on stage 0 and its backward on stage 1.
Program hooked_step(bool forward, bool backward) {
  Program program;
  program.stages = 2;
  program.microbatches = 1;
  Builder builder(program);
  const auto hook = [&](bool present, Hook which, const char* name) {
    builder.use_hook(which);
    if (present) builder.kernel(name, {}, {});
    builder.use_hook(Hook::no);
  };
  const Pass f{Op::F, 0};
  const Pass b{Op::B, 1};
  hook(forward, Hook::no, "pre_forward");
  hook(backward, Hook::pre_backward, "pre_backward");
  forward&& backward ? builder.overlap(f, b) : builder.pass(forward ? f : b);
  hook(forward, Hook::post_forward, "post_forward");
  hook(backward, Hook::post_backward, "post_backward");
  builder.end_rank();
  return program;
}

Model model_for(const json& run) {
  Model model{.two_streams = true,
              .delay_wgrad = run["delay_wgrad_compute"],
              .early_release = run["ep_overlap_early_attn_memory_release"]};
  for (const char* side : {"forward_layers", "backward_layers"}) {
    Stage& stage = model.stages.emplace_back(false, run["last_stage"]);
    const LayerSpec spec{.mlp = run["moe"] ? Mlp::experts : Mlp::dense};
    for (std::uint16_t index = 0; index < run[side]; ++index) stage.layers.push_back({index, spec});
  }
  return model;
}

/// In the recording's words. A collective's own wait, and a pass's own step, have no counterpart there.
std::string host_calls(const Program& program) {
  const std::map<std::string_view, std::string_view> names{{"entry", "pre_process"},
                                                           {"loss", "post_process"},
                                                           {"attn", "pre_dispatch_computation"},
                                                           {"mlp", "mlp"},
                                                           {"dense", "mlp"},
                                                           {"dispatch", "moe_dispatch"},
                                                           {"combine", "moe_combine"}};
  std::vector<std::string> calls;
  for (const Id id : ids(count(program.steps))) {
    const Step& step = program.steps[id];
    const LayerNode node = program.node_of(id);
    const std::string_view direction = node.direction == Op::I ? "B" : name(node.direction);
    std::string call;
    if (node.kind == LayerNode::event) {
      call = fmt::format("{}.{}", name(step.op), direction);
    } else if (step.op == Op::wait || is_pass(step.op)) {
      continue;
    } else if (node.kind == LayerNode::other) {
      call = program.kernels[step.arg].name;
    } else {
      call = fmt::format("{}.{}", names.at(name(node.kind)), direction);
      if (node.layer != LayerNode::no_layer) call += std::to_string(node.layer);
    }
    calls.push_back(call + "@" + program.streams[step.stream]);
  }
  return fmt::to_string(fmt::join(calls, " "));
}

TEST_CASE("a combined step makes the host calls that Megatron's schedule plan made") {
  const json runs = recorded("combined_nodes.json");
  CHECK(runs.size() == 36);
  for (const json& run : runs) {
    const Program expanded =
        expand_layers(hooked_step(run["has_forward"], run["has_backward"]), model_for(run));
    CHECK(host_calls(expanded) == run["host_calls"].get<std::string>());
  }
}

using Calls = std::vector<std::pair<int, int>>;

/// For each step of this op: the compute steps before it, and its chunk.
Calls issued(const Program& program, Id rank, Op op) {
  Calls calls;
  int passes = 0;
  for (const Id id : program.ranks[rank].steps) {
    passes += is_pass(program.steps[id].op) ? 1 : 0;
    if (program.steps[id].op == op) calls.emplace_back(passes, program.steps[id].arg / count(program.ranks));
  }
  return calls;
}

/// A chunk is reduced by a call of its own, or else within the backward that runs with sync let in.
Calls reductions(const json& calls, int chunks) {
  Calls found;
  for (std::size_t i = 0; i + 1 < calls.size(); ++i) {
    if (calls[i][1] == "grad_sync") found.emplace_back(calls[i][0], calls[i][2]);
    if (calls[i][1] == "no_sync_exit" && calls[i + 1][0] > calls[i][0]) {
      found.emplace_back(calls[i + 1][0], --chunks);
    }
  }
  return found;
}

/// From a name such as `interleaved-pp4-vp2-m8-g4-batched`.
Request request_named(const std::string& name, bool aligned) {
  Request result =
      request("overlap_grad_reduce=true overlap_param_gather=true use_distributed_optimizer=true");
  result.set("align_grad_reduce", aligned ? "true" : "false");
  const std::map<std::string_view, const char*> keys{
      {"pp", "pp"}, {"vp", "vp"}, {"m", "microbatches"}, {"g", "microbatch_group_size_per_vp_stage"}};
  const auto words = split(name, '-');
  result.schedule = words[0] == "nopipeline" ? "1f1b" : words[0];
  for (const std::string_view word : words) {
    const std::string_view key = word.substr(0, word.find_first_of("0123456789"));
    if (keys.contains(key)) result.set(keys.at(key), word.substr(key.size()));
    if (word == "batched") result.set("overlap_p2p_comm", "false");
  }
  return result;
}

TEST_CASE("gradients are reduced, and parameters gathered, where Megatron called its hooks") {
  const json runs = recorded("grad_sync.json");
  CHECK(runs.size() == 18);
  for (const json& run : runs) {
    const std::string name = run["name"];
    CAPTURE(name);
    const Program program =
        build_schedule(request_named(name, run["mode"] == "aligned")).program.value_or(Program());
    REQUIRE(program.ranks.size() == run["ranks"].size());
    for (const Id rank : ids(count(program.ranks))) {
      const json& calls = run["ranks"][rank];
      CHECK(issued(program, rank, Op::reduce_grad) ==
            reductions(calls, static_cast<int>(program.stages / program.ranks.size())));
      Calls gathers;
      for (const json& call : calls) {
        if (call[1] == "param_sync") gathers.emplace_back(call[0], call[2]);
      }
      if (!gathers.empty()) CHECK(issued(program, rank, Op::unshard) == gathers);
    }
  }
}

TEST_CASE("layouts mean what they meant to Megatron") {
  const json layouts = recorded("layouts.json");
  CHECK(layouts.size() == 28);
  for (const json& row : layouts) {
    const std::string text = row["layout"];
    CAPTURE(text);
    Request asked{.schedule = "combined", .pp = row["pp"], .microbatches = 2 * row["pp"].get<Id>()};
    asked.options = {{"layout", text},
                     {"ep", "2"},
                     {"layers", row["num_layers"].dump()},
                     {"mtp_num_layers", row["mtp_num_layers"].dump()}};
    if (!row["refused_by"].is_null()) {
      CHECK(refusal([&] { CHECK(run(build_schedule(asked)).errors == "config"); }).ends_with("accepted") ==
            (row["refused_by"] == "validation" || row["pp"] == 6));
      continue;
    }
    const Layout layout = parse_layout(text);
    CHECK(fmt::to_string(fmt::join(layout, "|")) == row["stages"].get<std::string>());
    if (layout.size() == asked.pp) asked.schedule = "1f1b";
    const BuiltProgram schedule = build_schedule(asked);
    CHECK(run(schedule).errors.empty());
    CHECK(contains(exported(schedule, "program"), R"("node":"shapes")") == row["mtp_standalone"].get<bool>());
  }
}

}  // namespace
}  // namespace pipevet::test
