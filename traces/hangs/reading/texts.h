#pragma once

#include <deque>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "schedules/base/table.h"

namespace pipevet::hangs {

/// Numbers the strings of all ranks, so that each is kept once. Row 0 is the empty string. Several threads
/// may use it at a time.
class Texts {
 public:
  Texts() { row_of(""); }

  Id row_of(std::string_view text) {
    const std::scoped_lock lock(mutex_);
    if (const auto found = rows_.find(text); found != rows_.end()) return found->second;
    const Id row = count(texts_);
    rows_.emplace(texts_.emplace_back(text), row);
    return row;
  }

  std::vector<std::string> all() {
    const std::scoped_lock lock(mutex_);
    return {texts_.begin(), texts_.end()};
  }

 private:
  std::mutex mutex_;
  std::deque<std::string> texts_;
  std::unordered_map<std::string_view, Id> rows_;
};

/// A frame of a stack as `file:line`, without its folder. It is empty for a frame of torch or of Python's own
/// wrappers, which says nothing of the job.
std::string site_of(std::string_view file, std::int64_t line);

}  // namespace pipevet::hangs
