#pragma once

#include "schedules/base/output.h"
#include "schedules/formats/json_text.h"
#include "schedules/ir/capture.h"

namespace pipevet {

/// One entry of the `notes` of a captured program, read and written.
Finding read_note(JsonText& json, JsonText::Value value);
void write_note(const Finding& note, Output& out);

/// The `values` of a captured program, read and written.
Values read_values(JsonText& json, JsonText::Value value);
void write_values(const Values& values, Output& out);

}  // namespace pipevet
