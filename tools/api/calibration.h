#pragma once

#include "sim/calibration.h"
#include "tools/api/input.h"

namespace pipevet::app {

/// Reads the runs that the options name, and calibrates their GPU by them.
Calibration calibration_of(const JobOptions& options, Files& files);

}  // namespace pipevet::app
