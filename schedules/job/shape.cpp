#include "schedules/job/shape.h"

#include <algorithm>

namespace pipevet {

bool Shape::has(Mixer mixer) const {
  return std::ranges::find(specs, mixer, &LayerSpec::mixer) != specs.end();
}
bool Shape::has(Mlp mlp) const { return std::ranges::find(specs, mlp, &LayerSpec::mlp) != specs.end(); }

/// It is like the last decoder layer. A hybrid's layers are halves, so there it is a transformer's layer.
LayerSpec Shape::mtp_spec() const {
  if (!hybrid && !specs.empty()) return specs.back();
  return {has_latent_attention() ? Mixer::latent_attention : Mixer::attention,
          has(Mlp::experts) ? Mlp::experts : Mlp::dense};
}

}  // namespace pipevet
