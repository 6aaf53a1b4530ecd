#pragma once

#include "tools/api/diagnose.h"
#include "tools/report/pages.h"

namespace pipevet::report {

/// The files of `--trace`, `--html` and `--svg`. A path is empty where its file is not asked for.
struct Views {
  std::string trace{};
  std::string html{};
  std::string svg{};
  std::string command{};  ///< The command line, which a page shows.

  bool draws() const { return !html.empty() || !svg.empty(); }
  /// Declares each file as an output, before any long work.
  void declare(Files& files) const;

  // Each writes the files that are asked for, and names them on standard error.
  void save(const app::CheckResult& result) const;
  void save(const app::RunResult& result) const;
  void save(const app::DiagnoseResult& result) const;
  void save(Page page) const;
};

}  // namespace pipevet::report
