#include "tools/report/annotations.h"

#include <fmt/core.h>

#include <filesystem>

#include "schedules/base/text.h"
#include "tools/report/json_parts.h"
#include "tools/report/terminal.h"

namespace pipevet::report {
namespace {

/// The text with a percent code for each character that would end a workflow command, or this part of it.
std::string escaped(std::string_view text, std::string_view delimiters = "") {
  std::string safe;
  for (const char c : text) {
    const bool is_special =
        c == '%' || c == '\n' || c == '\r' || delimiters.find(c) != std::string_view::npos;
    safe += is_special ? fmt::format("%{:02X}", c) : std::string(1, c);
  }
  return safe;
}

/// GitHub knows a file by its path from the root of the checkout.
std::string in_checkout(const std::string& file) {
  const std::string root(environment("GITHUB_WORKSPACE"));
  return std::filesystem::proximate(file, root.empty() ? "." : root);
}

std::string annotation_of(const Json& finding, const std::string& default_file) {
  std::string properties = "title=pipevet " + finding.value("rule", "");
  if (const std::string file = finding.value("file", default_file); !file.empty()) {
    properties += ",file=" + escaped(in_checkout(file), ":,");
    if (finding.contains("line")) properties += ",line=" + finding["line"].dump();
  }
  std::string message = finding.value("message", "");
  for (const Json& detail : finding.value("details", Json::array()))
    message += "\n" + detail.get<std::string>();
  if (finding.contains("hint")) message += "\nhint: " + finding.value("hint", "");
  return fmt::format("::{} {}::{}\n", finding.value("severity", ""), properties, printable(escaped(message)));
}

}  // namespace

bool in_github_actions() { return environment("GITHUB_ACTIONS") == "true"; }

std::string annotations_of(std::string_view answer, const std::string& file) {
  std::string text;
  for (const Json& finding : Json::parse(answer).value("findings", Json::array())) {
    text += annotation_of(finding, file == "-" ? "" : file);
  }
  return text;
}

}  // namespace pipevet::report
