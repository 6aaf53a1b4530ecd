// The table of Megatron's arguments, held to what Megatron's own parser and log contain.

#include <fmt/core.h>

#include "schedules/base/text.h"
#include "schedules/job/readers.h"
#include "schedules/job/schedule.h"
#include "tests/schedules/job/jobs.h"

namespace pipevet::test {
namespace {

using megatron::Treatment;
using FlagList = std::vector<std::string>;

std::string recorded_log() {
  return read_source(in_repository("tests/fixtures/megatron/pp2-vp4.log.gz")).text;
}

/// The recorded log, with some of its arguments at other values.
Job logged_job(std::initializer_list<std::pair<std::string, std::string>> changes) {
  std::string text = recorded_log();
  for (const auto& [name, value] : changes) {
    const std::string dots(48 - std::min<std::size_t>(name.size(), 48), '.');
    text.insert(text.rfind('\n', text.find("end of arguments")),
                fmt::format("\n  {} {} {}", name, dots, value));
  }
  return megatron::job_of(read_log({text, "train.log"}).arguments);
}

Verdict verdict_on(const Job& job) { return verify(schedule_of(job)).verdict(); }

TEST_CASE("each flag of Megatron's parser has a row, which knows what the flag takes and its default") {
  const std::map<std::string_view, megatron::Takes> takes{{"switch", megatron::Takes::nothing},
                                                          {"value", megatron::Takes::value},
                                                          {"list", megatron::Takes::list}};
  const std::string record = read_file(in_repository("tests/fixtures/megatron/flags.txt"));
  int flags = 0;
  for (const std::string_view line : split(record, '\n')) {
    if (!line.starts_with("--")) continue;
    ++flags;
    CAPTURE(line);
    const auto cells = split(line, ' ');
    const megatron::FlagMeaning meaning = megatron::meaning_of(cells[0]);
    REQUIRE(meaning.known != nullptr);
    CHECK(megatron::intended_name(meaning.name).empty());
    CHECK(megatron::known_argument(cells[2]) != nullptr);
    if (meaning.known->is_passed_over()) continue;
    CHECK((meaning.value.empty() ? meaning.known->takes : megatron::Takes::nothing) == takes.at(cells[1]));
    if (meaning.known->treatment == Treatment::modelled) continue;
    for (const std::string_view value : cells | std::views::drop(3)) {
      const std::map<std::string_view, std::string_view> as_flag{
          {"True", "true"}, {"False", "false"}, {"[]", ""}};
      CHECK(meaning.known->is_default(as_flag.contains(value) ? as_flag.at(value) : value));
    }
  }
  CHECK(flags > 1000);
}

TEST_CASE("a real log is ok, with nothing left unknown or unmodelled") {
  const JobFile file = read_log({recorded_log(), "train.log"});
  const Job job = megatron::job_of(file.arguments);
  CHECK(verdict_on(job) == Verdict::ok);
  CHECK((job.pp == 2 && job.vp() == 4 && job.microbatches() == 8));
  CHECK(job.not_modelled.empty());
  CHECK(file.assumed.empty());
  CHECK(file.measured.peak_gib == 4783.24 / 1024);
  CHECK(file.measured.step_s == 1508.2 / 1000);
  CHECK(file.arguments.text("inference_dynamic_batching_unified_memory_level") == "0");
  CHECK(file.arguments.text("inference_dynamic_batching_cuda_graph_mixed_prefill_count") == "16");
}

TEST_CASE("what Megatron derives before it prints its log is not held against the job") {
  const Job tensor = logged_job({{"world_size", "4"},
                                 {"tensor_model_parallel_size", "2"},
                                 {"tensor_parallel_num_weight_shards", "2"},
                                 {"expert_tensor_parallel_size", "2"},
                                 {"expert_tensor_parallel_num_weight_shards", "2"},
                                 {"use_checkpoint_args", "True"}});
  CHECK(verdict_on(tensor) == Verdict::ok);
  CHECK(tensor.not_modelled.empty());

  const Job muon = logged_job({{"optimizer", "muon"},
                               {"use_distributed_optimizer", "False"},
                               {"use_layer_wise_distributed_optimizer", "True"},
                               {"overlap_grad_reduce", "True"},
                               {"overlap_param_gather", "True"}});
  CHECK(verdict_on(muon) == Verdict::ok);
  CHECK(muon.memory_savers == FlagList{"--optimizer muon"});

  const Job growing = logged_job({{"step_batch_size_schedule", "0:8 2B:24"}, {"global_batch_size", "1"}});
  CHECK(growing.batch.global == 24);
}

TEST_CASE("a flag is listed for what it does, whatever its name") {
  const auto listed = [](const std::string& flags) { return job_from(dense_model + flags).not_modelled; };
  CHECK(listed("--vocab-file v.json --merge-file m.txt --norm-epsilon 1e-6 --sgd-momentum 0.8").empty());
  CHECK(listed("--dataloader-inter-document-masking") == FlagList{"--dataloader-inter-document-masking"});
  CHECK(listed("--my_log_data 1") == FlagList{"--my_log_data 1"});
  CHECK(listed("tp=2 --tensor-parallel-num-weight-shards 2").empty());
  CHECK(job_from(dense_model + "tp=2 --tensor-parallel-num-weight-shards 4").memory_savers ==
        FlagList{"--tensor-parallel-num-weight-shards 4"});
}

TEST_CASE("flags that another file overrides are never called ok") {
  CHECK_CONTAINS(refusal([] { job_from("--yaml-cfg job.yaml"); }), "replaces every flag");
  CHECK(verdict_on(job_from(dense_model + "--use-checkpoint-args")) == Verdict::undecided);
  CHECK(verdict_on(job_from(dense_model + "--use-checkpoint-args --use-checkpoint-args false")) ==
        Verdict::ok);
}

TEST_CASE("only a flag that shards the optimizer lifts the refusals that need that") {
  for (const char* needy : {"--overlap-param-gather --overlap-grad-reduce", "--use-precision-aware-optimizer",
                            "--fp8-format hybrid --fp8-param-gather"}) {
    CAPTURE(needy);
    const auto beside = [&](const char* flag) {
      return verdict_on(job_from(fmt::format("{} {} {}", dense_model, needy, flag)));
    };
    CHECK(beside("--optimizer sgd") == Verdict::fault);
    CHECK(beside("--cpu-offloading-num-layers 2") == Verdict::fault);
    CHECK(beside("--use-megatron-fsdp") == Verdict::ok);
    CHECK(beside("--use-distributed-optimizer") == Verdict::ok);
  }
}

TEST_CASE("true or false may follow any flag that needs no value") {
  const Job job = job_from(dense_model +
                           "--no_save_optim true --no-rope-fusion True --disable-bias-linear false "
                           "--no-swiglu=false --recompute-activations false");
  CHECK((!job.fused_rope && job.not_modelled.empty()));
  CHECK((job.shape.bias && job.shape.gated && job.recompute.modules.empty()));
  CHECK(job_from(dense_model + "--recompute-activations true").recompute.names() == "core_attn");
}

TEST_CASE("a flag is spelled word by word, for a shell") {
  const auto again = [](const FlagList& words) {
    const Arguments arguments = megatron::parse_flags(words);
    return megatron::spelled(arguments.all().begin()->first, arguments.all().begin()->second);
  };
  CHECK(again({"--data-path", "0.5", "a b", "0.5", "c"}) == "--data-path 0.5 'a b' 0.5 c");
  CHECK(again({"--wandb_exp_name", "my run"}) == "--wandb-exp-name 'my run'");
  CHECK(again({"--baz$(id)", "1", "2"}) == "'--baz$(id)' 1 2");
  CHECK(again({"--save=--odd"}) == "--save=--odd");
  CHECK(again({"--add_bias_linear", "false"}) == "--disable-bias-linear");
}

}  // namespace
}  // namespace pipevet::test
