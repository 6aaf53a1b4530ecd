#pragma once

#include "schedules/finding.h"
#include "schedules/io/json_text.h"
#include "schedules/io/output.h"

/// The `notes` of a captured program.
namespace pipevet {

Finding read_note(JsonText& json, JsonText::Value value);
void write_note(const Finding& note, Output& out);

}  // namespace pipevet
