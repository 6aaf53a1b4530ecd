// A vision tower, which runs with the embedding in the first stage.

#include <algorithm>

#include "schedules/layers/kinds/lister.h"

namespace pipevet::kinds {
namespace {

void list_vision_layer(Lister& out, const Vision& vision, double patches, double image) {
  const double hidden = vision.hidden;
  const double dim = hidden / vision.heads;
  const double first = (vision.gated ? 2.0 : 1.0) * vision.ffn;
  const auto linear = [&](double in, double width) {
    out.linear({patches, in, width, 1, true}).holding(width).keeping(patches * in * out.value);
  };
  out.norm(patches * hidden).holding(2 * hidden);
  linear(hidden, 3 * hidden);
  out.add(Scores{Scores::fused, patches * vision.heads, image, image, dim, dim})
      .keeping(3 * patches * hidden * out.value);
  linear(hidden, hidden);
  out.norm(patches * hidden).holding(2 * hidden);
  linear(hidden, first);
  out.pointwise(patches * first, {.forward = 2, .backward = 3}).keeping(patches * first * out.value);
  linear(vision.ffn, hidden);
  out.pointwise(2 * patches * hidden, {.forward = 3, .backward = 3, .launches = 2});
}

}  // namespace

/// Each sequence is taken to have one image. Every tensor and context rank runs the whole tower.
void list_vision_tower(Lister& out, const Vision& vision) {
  const Job& job = out.job;
  const double image_tokens = std::min(job.batch.image_tokens, job.batch.seq);
  const double tokens = out.sequences * image_tokens;
  const double patches = tokens * vision.merge;
  const Id first = out.next();
  out.set_role(Role::vision);
  out.set_frozen(job.tuning.frozen_vision);
  out.linear({patches, vision.patch, 1.0 * vision.hidden, 1, true})
      .holding(vision.positions * vision.hidden)
      .keeping(patches * vision.patch * out.value);
  for (Id layer = 0; layer < vision.layers; ++layer) {
    list_vision_layer(out, vision, patches, image_tokens * vision.merge);
  }
  for (const auto& [in, width] : vision.projector) {
    out.linear({tokens, in, width, 1, true}).keeping(2 * tokens * in * out.value);
  }
  if (job.tuning.frozen_vision) out.detach(first);
}

}  // namespace pipevet::kinds
