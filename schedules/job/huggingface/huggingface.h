#pragma once

#include <optional>

#include "schedules/formats/config.h"
#include "schedules/formats/files.h"
#include "schedules/job/megatron/arguments.h"

/// Hugging Face's config.json, which describes a model and nothing of its training.
namespace pipevet::huggingface {

/// The arguments that build a config's model in Megatron, with its extras. For an architecture that is not
/// known, they give the layers and the experts, and `extras.unknown` says so. Throws InvalidInput.
megatron::Arguments model_of(const Config& config, const std::string& file);

/// The path of the config.json that a path stands for: itself, or the one in the folder that it names.
std::optional<std::string> config_at(const std::string& path, const Files& files);
/// The path of the config.json of a model that a job names, by a folder or by its name on the Hub. It is
/// looked for on this machine alone: from the working folder, from the job's, and in the hubs' caches.
std::optional<std::string> find_config(const std::string& name, const std::string& job_file, Files& files);

}  // namespace pipevet::huggingface
