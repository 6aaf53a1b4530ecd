#pragma once

#include <string>

namespace pipevet {

/// Text that stays text between the tags of SVG or HTML. It is valid UTF-8, with no control characters.
std::string xml_text(const std::string& text);

}  // namespace pipevet
