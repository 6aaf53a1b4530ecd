// Megatron has six arguments that deal layers to stages. Here they all become one layout.

#include "schedules/job/megatron/stages.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "schedules/base/limits.h"
#include "schedules/base/text.h"
#include "schedules/job/megatron/model.h"

namespace pipevet::megatron {
namespace {

constexpr std::string_view layout_name = "pipeline_model_parallel_layout";
constexpr std::string_view chunks_name = "num_virtual_stages_per_pipeline_rank";
constexpr std::string_view chunk_size_name = "num_layers_per_virtual_pipeline_stage";
constexpr std::string_view first_name = "decoder_first_pipeline_num_layers";
constexpr std::string_view last_name = "decoder_last_pipeline_num_layers";

class LayerSplit {
 public:
  LayerSplit(const Arguments& arguments, const Shape& shape, Id pp)
      : shape_(shape),
        pp_(pp),
        trainer_(*arguments.trainer),
        chunks_(arguments.number(chunks_name)),
        chunk_size_(arguments.number(chunk_size_name)),
        first_(arguments.number(first_name)),
        last_(arguments.number(last_name)),
        embedding_(arguments.is_on("account_for_embedding_in_pipeline_split") ? 1 : 0),
        loss_(arguments.is_on("account_for_loss_in_pipeline_split") ? 1 : 0) {}

  /// Why Megatron would refuse it, or nothing.
  std::string check(const Layout& layout) const {
    if ((chunks_ && trainer_.uses_parser) || chunk_size_ || first_ || last_ || embedding_ + loss_ > 0) {
      return "Megatron takes no other flag that deals layers beside a layout";
    }
    if (const std::string fault = layout_fault(layout, pp_); !fault.empty()) {
      return "Megatron refuses this layout: " + fault;
    }
    if (const Id chunks = count(layout) / pp_; trainer_.needs_chunks && chunks_.value_or(1) != chunks) {
      return fmt::format("{} needs {} to be {}, as in the layout", trainer_.name, flag_of(chunks_name),
                         chunks);
    }
    if (const Id found = count_of(layout, 't'); found != shape_.layers) {
      return fmt::format("the layout has {}, and the model {}", plural(found, "decoder layer"),
                         shape_.layers);
    }
    const Id mtp = count_of(layout, 'm');
    return mtp == shape_.mtp_layers ? ""
                                    : fmt::format("the layout has {}, and the model {}",
                                                  plural(mtp, "MTP layer"), shape_.mtp_layers);
  }

  /// Fills the layout from the stages of a hybrid's pattern, or says why Megatron could not.
  std::string cut(std::string_view pattern, Layout& layout) const {
    const std::vector<std::string_view> stages = split(split(pattern, '/').front(), '|');
    if (chunks_ > 1U || chunk_size_ || embedding_ + loss_ > 0 || (stages.size() > 1 && (first_ || last_))) {
      return "Megatron deals a hybrid model's layers by the `|` in its pattern, and takes no flag for that "
             "beside it";
    }
    if (stages.size() == 1) return deal(layout);
    if (stages.size() % pp_ != 0) {
      return fmt::format("Megatron cannot deal the pattern's {} stages evenly to {}", stages.size(),
                         plural(pp_, "pipeline rank"));
    }
    for (const std::string_view stage : stages) layout.emplace_back(stage.size(), 't');
    layout.front().insert(0, "E");
    layout.back() += std::string(shape_.mtp_layers, 'm') + "L";
    return {};
  }

  /// Fills the layout, or says why Megatron could not.
  std::string deal(Layout& layout) const {
    if (chunk_size_ && (chunks_ || first_ || last_)) {
      return fmt::format("Megatron takes {} with neither {} nor uneven first and last stages",
                         flag_of(chunk_size_name), flag_of(chunks_name));
    }
    if ((first_ || last_) && embedding_ + loss_ > 0) {
      return "Megatron cannot both count the embedding or the loss as a layer, and be told the first or last "
             "stage's layers";
    }
    const std::int64_t ranks = std::int64_t{pp_} - (first_ ? 1 : 0) - (last_ ? 1 : 0);
    const std::int64_t slots =
        std::int64_t{shape_.layers} + embedding_ + loss_ - first_.value_or(0) - last_.value_or(0);
    if (ranks < 0 || (ranks == 0 && slots != 0)) {
      return fmt::format("with {} and pp = {}, Megatron has no rank left for the other {} layers",
                         first_ && last_ ? flag_of(first_name) + " and " + flag_of(last_name)
                                         : flag_of(first_ ? first_name : last_name),
                         pp_, slots);
    }
    if (ranks <= 0 || slots <= 0 ? ranks != 0 || slots != 0 : slots % ranks != 0) {
      return fmt::format("Megatron cannot split {} layers evenly among {} pipeline ranks{}", slots, ranks,
                         embedding_ + loss_ > 0
                             ? fmt::format(" (the model's {}, and {} for the embedding or the loss)",
                                           shape_.layers, embedding_ + loss_)
                             : "");
    }
    std::vector<Id> shares(pp_, ranks > 0 ? static_cast<Id>(slots / ranks) : 0);
    shares.front() = first_.value_or(shares.front());
    shares.back() = last_.value_or(shares.back());
    return deal_chunks(shares, layout);
  }

 private:
  /// The same, once each rank has its share of the layers.
  std::string deal_chunks(const std::vector<Id>& shares, Layout& layout) const {
    if (chunk_size_ && shares.front() % *chunk_size_ != 0) {
      return fmt::format("Megatron cannot split a rank's {} layers into chunks of {}", shares.front(),
                         *chunk_size_);
    }
    const Id vp = chunk_size_ ? shares.front() / *chunk_size_ : chunks_.value_or(1);
    if (const auto odd = std::ranges::find_if(shares, [&](Id share) { return share % vp != 0; });
        odd != shares.end()) {
      return fmt::format("Megatron cannot split a rank's {} layers evenly among {} chunks", *odd, vp);
    }
    for (const Id stage : ids(pp_ * vp)) layout.emplace_back(shares[stage % pp_] / vp, 't');
    layout.front().replace(0, embedding_, "E");
    if (loss_ > 0) layout.back().pop_back();
    layout.back() += std::string(shape_.mtp_layers, 'm') + "L";
    return {};
  }

  const Shape& shape_;
  Id pp_;
  const Trainer& trainer_;
  std::optional<Id> chunks_;
  std::optional<Id> chunk_size_;
  std::optional<Id> first_;
  std::optional<Id> last_;
  Id embedding_;
  Id loss_;
};

std::string folded(std::string_view stage) {
  const auto layers = static_cast<std::size_t>(std::ranges::count(stage, 't'));
  return layers < 4 ? std::string(stage)
                    : std::string(stage).replace(stage.find('t'), layers, fmt::format("t*{}", layers));
}

}  // namespace

Layout split_layers(const Arguments& arguments, const Shape& shape, Id pp, std::vector<Finding>& refusals) {
  const LayerSplit split(arguments, shape, pp);
  const auto text = arguments.text(layout_name);
  Layout layout;
  try {
    if (text) layout = parse_layout(*text);
  } catch (const InvalidInput& error) {
    arguments.refuse(layout_name, error.what());
  }
  const auto pattern = arguments.text(hybrid_pattern_name(arguments));
  std::string fault;
  if (pattern) {
    fault = text ? "Megatron takes no layout for a hybrid model; put `|` between the stages of its pattern"
                 : split.cut(*pattern, layout);
  } else {
    fault = text ? split.check(layout) : split.deal(layout);
  }
  if (fault.empty()) return layout;
  refusals.push_back(
      arguments.refusal_at({layout_name, hybrid_pattern_name(arguments), chunk_size_name, chunks_name,
                            first_name, last_name, "pipeline_model_parallel_size"},
                           std::move(fault), "`pipevet plan` finds a layout that fits"));
  return {};
}

std::string staged_pattern(std::string_view pattern, const Layout& layout) {
  std::string letters(pattern);
  std::erase(letters, '|');
  std::string staged;
  std::size_t used = 0;
  for (const std::string& stage : layout) {
    const auto layers = static_cast<std::size_t>(std::ranges::count(stage, 't'));
    staged.append(letters, used, layers).append(&stage == &layout.back() ? "" : "|");
    used += layers;
  }
  return staged.append(letters, used);
}

/// Megatron multiplies groups out before letters, so a group may hold `t*4`.
std::string layout_notation(const Layout& layout) {
  std::string text;
  for (auto stage = layout.begin(); stage + 1 != layout.end();) {
    const auto end =
        std::find_if(stage, layout.end() - 1, [&](const std::string& other) { return other != *stage; });
    const bool repeats = end - stage > 2;
    text += repeats ? fmt::format("({}|)*{}", folded(*stage), end - stage) : folded(*stage) + "|";
    stage = repeats ? end : stage + 1;
  }
  return text + folded(layout.back());
}

}  // namespace pipevet::megatron
