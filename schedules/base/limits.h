#pragma once

#include <cstdint>
#include <string_view>

#include "schedules/base/error.h"

/// The sizes of the largest input that is accepted. docs/formats.md states these figures.
namespace pipevet::limits {

/// An upper bound on one size of the input.
struct Limit {
  std::uint64_t most;     ///< The largest size that is accepted.
  std::string_view what;  ///< What is counted, in the words that follow "too many" in the error.

  /// Throws InvalidInput if `size` is too large. Call it before allocating for that size.
  void check(std::uint64_t size, std::string_view file = {}, Place place = {}) const {
    if (size > most) refuse(size, file, place);
  }
  /// Throws the InvalidInput which says that `size` is past this limit.
  [[noreturn]] void refuse(std::uint64_t size, std::string_view file, Place place) const;
};

inline constexpr Limit file_bytes{2'000'000'000, "bytes in a file"};
inline constexpr Limit piped_bytes{500'000'000, "bytes from a pipe"};
inline constexpr Limit unpacked_bytes{500'000'000, "bytes in a gzip file, once unpacked"};
inline constexpr Limit drawn_passes{2'000'000, "passes in a picture"};
inline constexpr Limit ranks{131'072, "ranks"};
inline constexpr Limit pipeline_ranks{4'096, "pipeline ranks"};
inline constexpr Limit stages{65'536, "stages"};
inline constexpr Limit forwards{10'000'000, "forward passes (stages times microbatches)"};
inline constexpr Limit steps{150'000'000, "steps"};
inline constexpr Limit layers{60'000, "layers"};
inline constexpr Limit layout_length{1'000'000, "characters in an expanded layout"};
inline constexpr Limit streams{64, "stream names"};
inline constexpr Limit communicators{1'000'000, "communicators"};
inline constexpr Limit dimensions{64, "dimensions of a tensor"};
inline constexpr Limit row_cells{10'000'000, "cells in a row of a CSV"};
inline constexpr Limit overlap_parts{8, "parts in an overlap cell"};
inline constexpr Limit assertion_bytes{2'000, "characters in an assertion"};
inline constexpr Limit assertion_depth{100, "levels of nesting in an assertion"};
inline constexpr Limit block_bytes{1'000'000, "bytes in a block"};
inline constexpr Limit block_depth{100, "levels of nesting in a block"};
inline constexpr Limit block_names{32, "named sizes in a block"};
inline constexpr Limit block_steps{1'000'000, "operations in a block, over all its ranks"};
inline constexpr Limit script_bytes{1'000'000, "bytes in a script, a file of settings or a GPU's file"};
inline constexpr Limit script_depth{200, "levels of nesting in a script or in settings"};
inline constexpr Limit script_work{200'000'000, "units of work in a script (about a byte expanded each)"};
inline constexpr Limit config_bytes{20'000'000,
                                    "bytes of settings, once aliases and references are expanded"};
inline constexpr Limit config_files{100, "files that one file of settings inherits from"};
inline constexpr Limit job_size{1U << 30U, "as a size in a job"};
inline constexpr Limit dump_bytes{250'000'000, "bytes in a dump"};
inline constexpr Limit dump_entries{1'000'000, "entries in a dump"};
inline constexpr Limit dump_groups{10'000, "process groups in a dump"};
inline constexpr Limit dump_repeats{200, "times its own size that a pickle grows by repeating its items"};
inline constexpr Limit timeouts{10'000, "timeouts of one rank in a log"};
inline constexpr Limit run_threads{16'384, "threads for --backend cpu, one for each rank, stream and queue"};
inline constexpr Limit search_forwards{1'000'000, "forward passes in a search"};
inline constexpr Limit search_chunks{64, "chunks on a rank in a search"};
inline constexpr Limit sweep_cases{1'000'000, "settings in a sweep"};

/// Throws InvalidInput if a pipeline has too many stages, or too many forward passes in all.
void check_pipeline(std::uint64_t stage_count, std::uint64_t microbatches, std::string_view file = {},
                    Place place = {});

}  // namespace pipevet::limits
