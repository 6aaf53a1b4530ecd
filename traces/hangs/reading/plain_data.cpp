#include "traces/hangs/reading/plain_data.h"

namespace pipevet::hangs {

PlainData::PlainData(const Source& source)
    : file_(source.file), allowance_(limits::dump_repeats.most * (source.text.size() + 1000)) {
  limits::dump_bytes.check(source.text.size(), file_);
}

void PlainData::move_into(Value container, std::size_t begin) {
  Container& row = containers_[container.row()];
  (row.first == none ? row.first : runs_[row.last].next) = count(runs_);
  row.last = count(runs_);
  const std::span moved = std::span(stack_).subspan(begin);
  runs_.push_back({count(items_), count(moved), none});
  items_.insert(items_.end(), moved.begin(), moved.end());
  stack_.resize(begin);
}

void PlainData::end_early() {
  is_cut_short_ = true;
  for (; !marks_.empty(); marks_.pop_back()) {
    const std::size_t begin = marks_.back();
    if (begin > 0 && stack_[begin - 1].is_container()) move_into(stack_[begin - 1], begin);
    stack_.resize(begin);
  }
}

void PlainData::refuse_repeats() const {
  limits::dump_repeats.refuse(limits::dump_repeats.most + 1, file_, {});
}

}  // namespace pipevet::hangs
