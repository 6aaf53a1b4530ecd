#include "schedules/formats/files.h"

#include <algorithm>

#include "schedules/base/error.h"
#include "schedules/base/output.h"

namespace pipevet {
namespace {

namespace fs = std::filesystem;

void refuse_if_among(const fs::path& path, const std::set<fs::path>& others, const std::string& name) {
  std::error_code absent;
  const auto is_same = [&](const fs::path& other) { return fs::equivalent(path, other, absent); };
  if (fs::is_regular_file(path, absent) && std::ranges::any_of(others, is_same)) {
    throw InvalidInput("this is the input; write to another file", name);
  }
}

}  // namespace

bool Files::exists(const std::string& path) const {
  std::error_code absent;
  return contents_.contains(path) || (fs::exists(path, absent) && !fs::is_directory(path, absent));
}

std::optional<std::uintmax_t> Files::size_of(const std::string& path) const {
  if (const auto kept = contents_.find(path); kept != contents_.end()) return kept->second.size();
  std::error_code not_regular;
  const std::uintmax_t bytes = fs::file_size(path, not_regular);
  return not_regular ? std::nullopt : std::optional(bytes);
}

void Files::will_read(const std::string& path) {
  std::error_code ignored;
  const fs::path location = path == "-" ? "/dev/stdin" : fs::absolute(path, ignored);
  refuse_if_among(location, outputs_, display_name(path));
  inputs_.insert(location);
}

Source Files::read(const std::string& path) {
  will_read(path);
  if (!keeps_contents_) return read_source(path);
  if (!contents_.contains(path)) contents_.emplace(path, read_bytes(path));
  return decode(contents_.at(path), display_name(path));
}

void Files::protect(const std::string& path) const { refuse_if_among(path, inputs_, path); }

void Files::will_write(const std::string& path) {
  protect(path);
  check_writable(path);
  std::error_code ignored;
  const fs::path location = fs::weakly_canonical(fs::absolute(path), ignored);
  if (!location.empty() && outputs_.contains(location)) {
    throw InvalidInput("two outputs have this path", path);
  }
  outputs_.insert(location);
}

}  // namespace pipevet
