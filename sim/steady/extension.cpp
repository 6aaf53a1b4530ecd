#include "sim/steady/extension.h"

#include <algorithm>
#include <cmath>

namespace pipevet {

double Extension::folded(double time) const {
  if (copies == 0 || time < window.end) return time;
  const double passed = std::min<double>(std::floor((time - window.start) / window.length()), copies);
  return time - (passed * window.length());
}

Id Extension::steps_added_before(Id rank, Id step, Id passed) const {
  if (copies == 0) return 0;
  const Stretch& own = stretches[rank];
  return (passed * own.steps) + (step > own.first_late_wait ? copies * own.late_waits : 0);
}

}  // namespace pipevet
