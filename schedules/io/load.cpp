#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <system_error>

#include "schedules/io/formats.h"
#include "schedules/io/gzip.h"
#include "schedules/limits.h"
#include "schedules/lowering/lowering.h"
#include "schedules/text.h"

namespace pipevet {
namespace {

std::string read_all(std::FILE* stream, const std::string& file, std::size_t expected) {
  limits::file_bytes.check(expected, file);
  std::string text;
  text.reserve(expected + text_padding);
  std::array<char, std::size_t{1} << 16> block{};
  while (std::feof(stream) == 0) {
    const std::size_t size = std::fread(block.data(), 1, block.size(), stream);
    if (std::ferror(stream) != 0) {
      throw InvalidInput("cannot read it: " + std::generic_category().message(errno), file);
    }
    // Ends an endless stream of zeros at once. No format here holds one.
    if (text.empty() && size == block.size() && block[0] == 0 && block[1] == 0) {
      throw InvalidInput("this is not a text file", file);
    }
    limits::file_bytes.check(text.size() + size, file);
    text.append(block.data(), size);
  }
  if (is_gzip(text)) return gunzip(text, file);
  return text;
}

void require_text(std::string_view text, const std::string& file) {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    throw InvalidInput("the file is UTF-16; save it as UTF-8", file, {1});
  }

  if (text.substr(0, 1024).find('\0') != std::string_view::npos) {
    throw InvalidInput("this is not a UTF-8 text file", file, {1});
  }
  if (trim(text).empty()) throw InvalidInput("the file is empty", file, {1});
}

}  // namespace

Source read_source(const std::string& path) {
  if (path == "-") return {read_all(stdin, "<stdin>", 0), "<stdin>"};
  const File stream(std::fopen(path.c_str(), "rb"));
  if (!stream) throw InvalidInput("cannot open it: " + std::generic_category().message(errno), path);
  std::error_code no_size;
  const auto size = std::filesystem::file_size(path, no_size);
  return {read_all(stream.get(), path, no_size ? 0 : size), path};
}

std::string_view without_mark(std::string_view text) {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  return text.substr(text.starts_with(byte_order_mark) ? byte_order_mark.size() : 0);
}

std::string plain_text(const Source& source) {
  std::string_view text = without_mark(source.text);
  require_text(text, source.file);
  std::string plain;
  plain.reserve(text.size());
  while (!text.empty()) {
    std::size_t length = 1;
    if (text.starts_with("\x1b[")) {
      length = std::min(text.find_first_not_of("0123456789;?", 2), text.size() - 1) + 1;
    } else if (!text.starts_with("\r\n")) {
      plain += text.front() == '\r' ? '\n' : text.front();
    }
    text.remove_prefix(length);
  }
  return plain;
}

Schedule load_schedule(const std::string& path, Lowering lowering) {
  auto [text, file] = read_source(path);
  return parse_schedule(std::move(text), file, lowering);
}

Schedule parse_schedule(std::string text, const std::string& file, Lowering lowering) {
  const std::size_t mark = text.size() - without_mark(text).size();
  const bool marked = mark > 0;
  text.erase(0, mark);
  require_text(text, file);

  Schedule schedule;
  std::vector<Finding> noticed;
  if (const char first = trim(text).front(); first == '{' || first == '[') {
    schedule = read_program(std::move(text), file);
  } else {
    if (marked) {
      noticed.push_back({.severity = Severity::warning,
                         .message = "PyTorch's loader refuses a file that starts with a byte order mark",
                         .hint = "save it as plain UTF-8",
                         .place = {1}});
    }
    schedule = lower(read_csv(text, file, noticed), lowering);
  }
  if (lowering == Lowering::torch_deferred && schedule.program && !schedule.program->from_cells) {
    noticed.push_back(nothing_to_defer());
  }
  if (lowering == Lowering::ideal && schedule.program && !schedule.program->ideal) {
    noticed.push_back(
        {.rule = Rule::ignored_input,
         .severity = Severity::warning,
         .message = "`--lowering ideal` is ignored, because this file states its own communication",
         .hint = "`pipevet export --to order-csv` gives its passes alone"});
  }
  schedule.findings.insert(schedule.findings.end(), noticed.begin(), noticed.end());
  return schedule;
}

}  // namespace pipevet
