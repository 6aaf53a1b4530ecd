#pragma once

#include "tools/cli/options.h"
#include "traces/picture.h"

/// The files of --trace, --html and --svg.
namespace pipevet::cli {

/// Refuses, before any long work, a path that is an input, is given twice or cannot be written.
void check_views(const Options& options);

/// A page with what the command line says, and no picture yet.
Page page_of(const Options& options, Verdict verdict);
/// Adds what a job's picture assumes.
void add_facts(const LoadedJob& loaded, Page& page);
void save_page(const Options& options, const Page& page);

/// Saves all that is asked for, of one subject under the costs of the command line, or of its job.
void save_views(const Options& options, const Subject& subject, const Report& report,
                const JobCosts* costs = nullptr);
void save_trace(const Options& options, const Analysis& analysis, const JobCosts* costs = nullptr);

}  // namespace pipevet::cli
