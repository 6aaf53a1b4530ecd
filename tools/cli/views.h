#pragma once

#include "tools/cli/examination.h"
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

Page page_of(const Examination& examination);
/// Saves all that its options ask for.
void save_views(const Examination& examination);
void save_trace(const Options& options, const Analysis& analysis, const JobCosts* costs = nullptr);

}  // namespace pipevet::cli
