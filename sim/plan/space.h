#pragma once

#include <array>
#include <map>

#include "schedules/job/job.h"
#include "schedules/job/megatron/arguments.h"
#include "sim/cost/gpu.h"

namespace pipevet::plan {

using megatron::Arguments;

/// Why a layout is not among the plans.
enum class Reason : std::uint8_t {
  refused,  ///< Megatron would not run it.
  memory,   ///< It does not fit, whatever it recomputes.
  bound,    ///< Its lower bound is slower than the plans.
  slower,   ///< It was simulated, and is slower than the plans.
  fault,    ///< It fails verification.
  untimed,  ///< The effort ran out before it was simulated.
};
std::string_view name(Reason reason);

/// A count of the layouts that are not among the plans.
struct Rejections {
  std::array<std::uint64_t, static_cast<std::size_t>(Reason::untimed) + 1> counts{};  ///< Layouts by Reason.
  std::map<std::string, std::uint64_t> causes{};  ///< Refused and faulty layouts, by their first message.
  /// The least peak memory, in GiB, among the layouts that do not fit.
  double least_gib = std::numeric_limits<double>::infinity();
  std::string leanest{};  ///< The flags of the layout that needs `least_gib`.

  std::uint64_t& operator[](Reason reason) { return counts.at(static_cast<std::size_t>(reason)); }
  std::uint64_t operator[](Reason reason) const { return counts.at(static_cast<std::size_t>(reason)); }
  void add(const Rejections& other);
};

/// The sizes that fix what a layer costs.
struct Sizes {
  Id tp = 1;
  Id cp = 1;
  Id pp = 1;
  Id ep = 1;
  Id etp = 1;
  Id micro_batch = 1;
};

/// One layout that the planner may simulate.
struct Candidate {
  Sizes sizes{};
  bool overlap = false;  ///< The schedule is combined 1F1B, which overlaps the experts' traffic.
  Recompute recompute{};
  std::string layout{};  ///< The layers of each stage, in Megatron's notation.
  Id vp = 1;
  double bound_s = 0;  ///< A lower bound on the step time, in seconds.

  /// The candidate's mesh and overlap. Of the candidates that share them, only the best becomes a plan.
  auto family() const { return std::tuple(sizes.tp, sizes.cp, sizes.pp, sizes.ep, sizes.etp, overlap); }
};

/// The layouts that are open to a job. What `pinned` names stays as it is there.
class Space {
 public:
  /// Throws InvalidInput for a job that cannot be read or priced. The GPU must outlive the space.
  /// `added` is what every layout sets beside the job's own arguments, to save memory.
  Space(const Arguments& arguments, Arguments pinned, const Gpu& gpu, Arguments added = {});

  /// The job without any parallelism, for its shape and its batch.
  const Job& job() const { return job_; }
  /// Every mesh and micro batch that is worth trying.
  std::vector<Sizes> all_sizes() const;
  /// The layouts of these sizes that Megatron takes and that seem to fit, each with the least recomputation
  /// of either kind that it needs.
  std::vector<Candidate> candidates(const Sizes& sizes, Rejections& rejections) const;

  /// What a candidate sets, as Megatron's flags.
  std::vector<std::string> flags_of(const Candidate& candidate) const;
  /// The job that a candidate's flags make.
  Job job_of(const Candidate& candidate) const;

 private:
  class Explorer;

  std::vector<Id> choices(std::string_view name, const std::vector<Id>& open) const;
  bool has_twin_with_less_context(const Sizes& sizes) const;
  Arguments settings_of(const Candidate& candidate) const;
  std::string dispatcher_for(const Sizes& sizes) const;

  /// What is pinned of a recomputation of whole layers. The rest of it is searched.
  struct WholeLayers {
    std::optional<Recompute::Method> method;
    std::optional<Id> layers;
  };
  void unpin_recompute();

  Arguments base_;
  Arguments added_;
  std::map<std::string_view, std::string>
      resets_;  ///< What a plan's flags give an argument that it does not use.
  Arguments pinned_;
  std::optional<Id> pinned_vp_;
  bool pinned_layout_;
  bool pinned_recompute_;
  std::optional<WholeLayers> whole_layers_;
  const Gpu& gpu_;
  Job job_;
};

/// The flags, quoted for a shell, that train the job's model as the arguments do, without those that a plan
/// sets. They are for a job whose file has no flags of its own.
std::string model_flags_of(const Arguments& arguments);
/// The arguments without any of those that a plan sets.
Arguments without_searched(Arguments arguments);
/// The names of the job's own flags that a plan's flags replace.
std::vector<std::string> replaced_flags(const Arguments& arguments);

}  // namespace pipevet::plan
