// A model's config.json: as a job by itself, or beside a job that names its model.

#include <fmt/core.h>

#include "schedules/base/text.h"
#include "schedules/job/huggingface/huggingface.h"
#include "schedules/job/megatron/model.h"
#include "schedules/job/megatron/unmodelled.h"
#include "schedules/job/readers.h"

namespace pipevet {
namespace {

constexpr std::string_view usual_flags =
    "--bf16 --micro-batch-size 1 --hidden-dropout 0 --attention-dropout 0 --sequence-parallel "
    "--use-distributed-optimizer --overlap-grad-reduce --overlap-param-gather --cross-entropy-loss-fusion";
constexpr std::string_view usual_expert_flags =
    "--moe-grouped-gemm --moe-permute-fusion --moe-router-fusion --moe-token-dispatcher-type alltoall "
    "--expert-tensor-parallel-size 1";

/// Whether the job's own settings describe the whole of its model.
bool describes_model(const JobFile& job) {
  const megatron::Arguments& arguments = job.arguments;
  const bool has_layers = arguments.names("num_layers") || !megatron::hybrid_pattern_name(arguments).empty();
  return !job.needs_config && has_layers && megatron::unknown_architecture(arguments).empty();
}

/// The job's settings outrank the config. A trainer has MTP layers only if it is told to, and a plug-in for
/// Megatron's language model has no vision tower.
void put_under(const megatron::Arguments& model, JobFile& job) {
  megatron::Arguments all = model;
  all.erase("mtp_num_layers");
  all.trainer = job.arguments.trainer;
  if (megatron::has_plug_in(job.arguments)) all.extras.vision.reset();
  if (!job.arguments.extras.unknown.empty() && !all.extras.vision)
    all.extras.unknown = job.arguments.extras.unknown;
  all.override_with(job.arguments);
  job.arguments = std::move(all);
}

/// Says what is left unused of a config that the user gave beside flags which describe the model.
void warn_of_unused(const megatron::Arguments& model, const std::string& path, bool lacked_vocabulary,
                    JobFile& job) {
  std::string difference;
  for (const char* name : {"num_layers", "hidden_size", "num_attention_heads", "num_experts"}) {
    const auto own = job.arguments.all().find(name);
    if (own == job.arguments.all().end() || model.text(name) == own->second.value) continue;
    difference = fmt::format(", and differ from it: {} is {}, and the config has {}",
                             job.arguments.label(name), own->second.value, model.text(name).value_or("none"));
  }
  if (difference.empty() && lacked_vocabulary) return;
  job.findings.push_back(
      {.rule = Rule::ignored_input,
       .severity = Severity::warning,
       .message = fmt::format("{}this config is ignored, because the job's own flags describe the model{}",
                              lacked_vocabulary ? "but for its vocabulary, " : "", difference),
       .file = path});
}

}  // namespace

JobFile read_config(const Source& source) {
  JobFile job{.arguments = huggingface::model_of(read_yaml(source), source.file), .is_model = true};
  job.arguments.override_with(megatron::defaults_of(usual_flags));
  if (job.arguments.names("num_experts"))
    job.arguments.override_with(megatron::defaults_of(usual_expert_flags));
  return job;
}

void add_model_config(JobFile& job, std::optional<std::string> path, const std::string& job_file,
                      Files& files) {
  const bool is_given = path.has_value();
  const bool lacks_vocabulary = !job.arguments.uses("vocab_size") && !job.arguments.uses("padded_vocab_size");
  const bool is_described = describes_model(job);
  if (!is_given && (!is_described || lacks_vocabulary))
    path = huggingface::find_config(job.model_name, job_file, files);
  if (!path) return;

  const Source source = files.read(*path);
  Config config = read_yaml(source);
  config.overlay(job.model_overrides,
                 config.has_section("text_config") && !job.model_overrides.has_section("text_config")
                     ? "text_config."
                     : "");
  const megatron::Arguments model = huggingface::model_of(config, source.file);
  if (!is_given) job.assumed.push_back(fmt::format("{} is the config of {}", *path, job.model_name));
  if (!is_described) return put_under(model, job);
  if (lacks_vocabulary) job.arguments.set("vocab_size", model.all().at("vocab_size"));
  if (is_given) warn_of_unused(model, *path, lacks_vocabulary, job);
}

}  // namespace pipevet
