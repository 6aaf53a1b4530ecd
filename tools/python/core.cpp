// pipevet._core. It calls tools/api as the command line does, and answers with the command's text and JSON.

#include <atomic>

#include "tools/python/interruptible.h"
#include "tools/python/requests.h"
#include "tools/report/annotations.h"
#include "tools/report/json.h"
#include "tools/report/pages.h"
#include "tools/report/text.h"
#include "traces/chrome_trace.h"
#include "traces/pages.h"

namespace nb = nanobind;

namespace pipevet::python {
namespace {

using Path = std::optional<std::string>;
using CostLists = std::vector<std::string>;

/// An input, and the files that it was read from.
struct Loaded {
  std::shared_ptr<const app::Input> input;
  std::shared_ptr<const Files> files;
};

/// What a command prints, with and without --json.
struct Answer {
  std::string json;
  std::string text;
};

/// A timed input, which can be drawn.
struct Timing {
  Answer answer;
  std::shared_ptr<const app::SimResult> result;
  std::shared_ptr<const Files> input_files;
  Files cost_files;
};

template <class Result>
Answer answer_of(const Result& result) {
  return {report::json_of(result), report::text_of(result, Screen())};
}

/// Names from a user's file need not be UTF-8.
nb::str to_python(const std::string& text) {
  return nb::steal<nb::str>(
      PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "replace"));
}

/// Writes a file, or returns the text if there is no path.
template <class Write>
nb::str written(const Path& path, const Write& write) {
  const auto out = path ? std::make_shared<Output>(*path) : std::make_shared<Output>();
  interruptibly([out, write] { write(*out); }, [&] { out->discard(); });
  out->commit();
  return to_python(out->text());
}

Loaded load(nb::handle object, const std::map<std::string, nb::bytes>& given) {
  Files::Contents contents;
  for (const auto& [path, bytes] : given) contents[path].assign(bytes.c_str(), bytes.size());
  const auto files = std::make_shared<Files>(std::move(contents));
  return interruptibly([request = input_request(object), files] {
    return Loaded{std::make_shared<app::Input>(app::load(request, *files)), files};
  });
}

std::map<std::string, nb::bytes> contents_of(const Loaded& loaded) {
  std::map<std::string, nb::bytes> contents;
  for (const auto& [path, bytes] : loaded.files->contents())
    contents.emplace(path, nb::bytes(bytes.data(), bytes.size()));
  return contents;
}

nb::tuple sizes_of(const Loaded& loaded) {
  const std::optional<Program>& program = loaded.input->built.program;
  if (!program) return nb::make_tuple(0, 0, 0, 0);
  return nb::make_tuple(program->ranks.size(), program->stages, program->microbatches,
                        program->total_steps());
}

nb::str export_input(const Loaded& loaded, const std::string& to, const Path& path) {
  if (path) loaded.files->protect(*path);
  return written(path, [input = loaded.input, format = export_format_named(to)](Output& out) {
    if (!write_schedule(input->built, format, out)) {
      throw InvalidInput("there is no such program to write; checking it says why");
    }
  });
}

Answer check(const Loaded& loaded, nb::handle checks) {
  return interruptibly([request = app::CheckRequest{loaded.input, check_options(checks)}] {
    return answer_of(app::check(request));
  });
}

Timing simulate(const Loaded& loaded, nb::handle checks, const CostLists& costs) {
  return interruptibly([loaded, options = check_options(checks), costs] {
    Files files;
    const auto result = std::make_shared<app::SimResult>(
        app::simulate({loaded.input, options, app::read_costs(costs, files)}));
    return Timing{answer_of(*result), result, loaded.files, files};
  });
}

Timing search_order(nb::handle object, const CostLists& costs) {
  Files files;
  app::SearchRequest request = search_request(object);
  request.costs = app::read_costs(costs, files).value_or("");
  const auto interrupted = std::make_shared<std::atomic<bool>>(false);
  request.on_progress = [interrupted](const search::Progress& /*progress*/) {
    if (*interrupted) throw std::runtime_error("the search was interrupted");
  };
  return interruptibly(
      [request, files] {
        const auto result = std::make_shared<app::SearchResult>(app::find_order(request));
        return Timing{answer_of(*result), result, std::make_shared<Files>(), files};
      },
      [&] { *interrupted = true; });
}

Answer plan_job(nb::handle object, nb::handle checks) {
  return interruptibly([request = app::PlanRequest{input_request(object), check_options(checks).runtime}] {
    Files files;
    return answer_of(app::find_plans(request, files));
  });
}

Answer diagnose(const std::vector<std::string>& paths) {
  return interruptibly([paths] {
    Files files;
    return answer_of(app::diagnose(paths, files));
  });
}

nb::str draw(const Timing& timing, const std::string& view, const Path& path) {
  if (path) {
    timing.input_files->protect(*path);
    timing.cost_files.protect(*path);
  }
  return written(path, [result = timing.result, view](Output& out) {
    if (view != "trace") return (view == "svg" ? write_svg : write_html)(report::page_of(*result), out);
    if (!result->report.analysis) throw InvalidInput("there is no program to trace; the findings say why");
    write_chrome_trace(*result->report.analysis, out, result->job_costs.get());
  });
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const InvalidInput& error) {
    const nb::object type = nb::module_::import_("pipevet._errors").attr("InvalidInput");
    const std::string text =
        error.file().empty() && error.details.empty() ? error.what() : report::text_of(error, Screen());
    PyErr_SetObject(type.ptr(), to_python(text).attr("rstrip")().ptr());
  }
}

void define(nb::module_& module) {
  nb::register_exception_translator(translate);
  nb::set_leak_warnings(false);
  module.attr("version") = PIPEVET_VERSION;

  nb::class_<Loaded>(module, "Input")
      .def("sizes", sizes_of)
      .def("contents", contents_of)
      .def("export", export_input, nb::arg("to"), nb::arg("path").none());
  nb::class_<Answer>(module, "Answer")
      .def_prop_ro("json", [](const Answer& answer) { return to_python(answer.json); })
      .def_prop_ro("text", [](const Answer& answer) { return to_python(answer.text); });
  nb::class_<Timing>(module, "Timing")
      .def_ro("answer", &Timing::answer)
      .def_prop_ro("costs", [](const Timing& timing) { return timing.result->costs; })
      .def("input", [](const Timing& timing) { return Loaded{timing.result->input, timing.input_files}; })
      .def("draw", draw, nb::arg("view"), nb::arg("path").none());

  module.def("load", load);
  module.def("check", check);
  module.def("simulate", simulate);
  module.def("search", search_order);
  module.def("plan", plan_job);
  module.def("diagnose", diagnose);
  module.def("annotations", [](const std::string& answer, const std::string& file) {
    return report::in_github_actions() ? report::annotations_of(answer, file) : "";
  });
}

}  // namespace
}  // namespace pipevet::python

// NOLINTNEXTLINE: nanobind's macro.
NB_MODULE(_core, module) { pipevet::python::define(module); }
