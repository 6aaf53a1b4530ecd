#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <set>

#include "schedules/formats/source.h"

namespace pipevet {

/// The files that one command reads and writes. All its reading goes through here, so that no output can
/// replace an input. Every member throws InvalidInput.
class Files {
 public:
  /// The stored bytes of files, by the path that was asked for.
  using Contents = std::map<std::string, std::string>;

  Files() = default;
  /// Takes these contents in place of the files of those names, and keeps the bytes of every further file.
  /// A library can then load the same input again, whatever has become of the files.
  explicit Files(Contents contents) : contents_(std::move(contents)), keeps_contents_(true) {}

  /// Whether `path` names something that `read` can open, other than a folder.
  bool exists(const std::string& path) const;
  /// The size in bytes of a regular file, or nothing if `path` names none.
  std::optional<std::uintmax_t> size_of(const std::string& path) const;
  /// Reads and decodes a file, or standard input for `-`. Refuses one that is declared as an output.
  Source read(const std::string& path);
  /// Declares a file that the caller reads by itself. Refuses one that is declared as an output.
  void will_read(const std::string& path);
  const Contents& contents() const { return contents_; }

  /// Refuses an output that would replace a file that was read.
  void protect(const std::string& path) const;
  /// Declares an output before any long work. Refuses one that is declared twice or cannot be written.
  void will_write(const std::string& path);

 private:
  Contents contents_;
  bool keeps_contents_ = false;
  std::set<std::filesystem::path> inputs_;
  std::set<std::filesystem::path> outputs_;
};

}  // namespace pipevet
