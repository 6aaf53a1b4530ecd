// First tries for a proof at all sizes. Failing that, the given sizes decide: in full where that is cheap,
// and in miniature where it is not.

#include "sim/tensor/check.h"

#include <fmt/core.h>

#include <algorithm>

#include "sim/tensor/explain/explain.h"
#include "sim/tensor/explain/patterns.h"
#include "sim/tensor/proof/cases.h"
#include "sim/tensor/proof/factors.h"
#include "sim/tensor/trace/interpreter.h"
#include "sim/tensor/trace/placement.h"

namespace pipevet::tensor {
namespace {

enum class Mode : std::uint8_t { general, in_full, in_miniature };

/// What an attempt may cost, over all assignments of cases. A billion products take a few seconds.
struct Budget {
  Id ranks;
  double work;
  double cells;  ///< At one time.
};
constexpr Budget small{256, 5e7, 2e6};
constexpr Budget large{4096, 2e9, 5e7};

/// One pass over all assignments of cases, which ends at the first that fails.
class Attempt {
 public:
  Attempt(const Block& block, const Header& header, Mode mode)
      : block_(block),
        header_(header),
        mode_(mode),
        sizes_(header.sizes),
        budget_(mode == Mode::in_full ? small : large) {
    for (const Id symbol : ids(mode == Mode::in_full ? count(sizes_.symbols()) : 0))
      sizes_.fix(Size::symbol(symbol));
    Assignments assignments(header);
    for (bool more = true; more;) {
      run(assignments.flags());
      if (knows_its_place_ && !ran_out_ && assignments.tell_ranks_apart()) {
        faults_.clear();
        assignments_ = 0;
        continue;
      }
      ++assignments_;
      more = faults_.empty() && assignments.next();
    }
    const std::string when = assignments.describe(block);
    for (Finding& fault : faults_) {
      if (!when.empty() && !ran_out_)
        fault.details.insert(fault.details.begin(), "This is when " + when + ".");
    }
  }

  bool passed() const { return faults_.empty(); }
  bool ran_out() const { return ran_out_; }
  const std::vector<Finding>& faults() const { return faults_; }

  /// Fills in all but the faults.
  void conclude(Proof& proof) && {
    for (Finding& warning : std::views::values(warnings_)) proof.findings.push_back(std::move(warning));
    proof.coverage.general = passed() && mode_ == Mode::general;
    if (proof.coverage.general) proof.coverage.conditions = sizes_.conditions();
    if (passed()) proof.coverage.assignments = assignments_;
    proof.first_rank = std::move(first_rank_);
    proof.unreached_inputs = std::move(unreached_inputs_);
  }

 private:
  Miniature miniature() { return {sizes_, mode_ == Mode::general}; }

  void give_up(std::string_view why) {
    ran_out_ = true;
    std::string fixed;
    for (const Symbol& symbol : sizes_.symbols()) {
      if (symbol.equals && symbol.equals->is_constant() && symbol.given > 8)
        fixed += fmt::format(" --set {}=...", symbol.name);
    }
    faults_ = {block_.finding(none, Rule::undecided, fmt::format("it is too large to check: {}", why))};
    faults_[0].hint = fixed.empty()
                          ? "give large dimensions a name under `dims`, so that they can stay symbols"
                          : "it relies on the values of some sizes; try smaller ones with" + fixed;
  }

  /// Tracing can fix the size of an axis, or show that it needs more ranks. Then it is done again.
  void run(const Flags& flags) {
    for (Grid grid = miniature().grid();;) {
      if (!fits(grid)) return give_up("too many ranks would have to be told apart");
      World world{block_, header_, sizes_, {}, flags};
      const Trace reference = trace_rank(world, 0);
      world.grid = grid;
      world.one_device = false;
      world.reference = &reference;
      Traces mesh{block_, sizes_, grid, trace_ranks(world)};
      spent_ += 2000 * static_cast<double>(world.effort);
      if (mode_ != Mode::in_full && !reference.fault && std::ranges::none_of(mesh.ranks, &Trace::has_fault)) {
        find_factors(reference, sizes_);
        for (const Trace& trace : mesh.ranks) find_factors(trace, sizes_);
      }
      const Miniature stand_in = miniature();
      if (grid = stand_in.grid(); grid != mesh.grid) continue;
      knows_its_place_ = std::ranges::any_of(mesh.ranks, &Trace::knows_its_place);
      examine(mesh, reference, stand_in);
      if (first_rank_.nodes.empty()) first_rank_ = std::move(mesh.ranks.front());
      return;
    }
  }

  bool fits(const Grid& grid) const {
    double ranks = 1;
    for (const Id axis : grid.axes()) ranks *= grid.extent(axis);
    return ranks <= budget_.ranks;
  }

  void examine(const Traces& mesh, const Trace& reference, const Miniature& stand_in) {
    if (stops(mesh, &Trace::fault)) return;
    const Meetings meetings = find_meetings(mesh);
    if (meetings.fault) return faults_.push_back(*meetings.fault);
    if (stops(mesh, &Trace::backward_fault)) return;
    if (reference.fault) return lack_reference(*reference.fault);

    const Experiment experiment{mesh, meetings, reference, stand_in};
    const Experiment::Cost cost = experiment.cost();
    spent_ += cost.work;
    if (cost.cells > budget_.cells || spent_ > budget_.work) {
      return give_up(assignments_ == 0
                         ? "its tensors cannot be made small"
                         : fmt::format("only the first {} assignments of its cases were tried, and they pass",
                                       assignments_));
    }
    faults_ = judge(experiment, header_, mode_ != Mode::general);
    if (meetings.warning) warn(*meetings.warning);
    if (faults_.empty()) note_missing_gradients(mesh, reference);
  }

  /// Takes the first rank's fault of this kind. One that is certain goes before one that is undecided.
  bool stops(const Traces& mesh, std::optional<Finding> Trace::* kind) {
    for (const Id rank : ids(count(mesh.ranks))) {
      const std::optional<Finding>& fault = mesh.ranks[rank].*kind;
      if (!fault || (!faults_.empty() && faults_[0].severity <= fault->severity)) continue;
      faults_ = {*fault};
      faults_[0].rank = mesh.finding(rank, none, fault->rule, {}).rank;
      const auto shares_it = [&](const Trace& other) {
        return (other.*kind).value_or(Finding()).message == fault->message;
      };
      if (!std::ranges::all_of(mesh.ranks, shares_it))
        faults_[0].message = fmt::format("on {}, {}", mesh.who(rank), fault->message);
    }
    return !faults_.empty();
  }

  void lack_reference(Finding fault) {
    fault.rule = Rule::undecided;
    fault.severity = Severity::warning;
    fault.message = "there is nothing to compare with, because on one device " + fault.message;
    fault.hint = "every axis has size 1 there, so write local sizes as s / tp, not as numbers";
    faults_.push_back(std::move(fault));
  }

  void warn(Finding warning) {
    warning.severity = Severity::warning;
    warnings_.try_emplace({warning.place.line, warning.rule}, std::move(warning));
  }

  void note_missing_gradients(const Traces& mesh, const Trace& reference) {
    for (const auto& [key, claim] : reference.claims) {
      const TensorSyntax& tensor = block_.tensors[claim.tensor];
      if (tensor.role == TensorSyntax::output) continue;
      const std::string name = name_of(block_, key);
      const auto lacks = [tensor_row = key](const Trace& trace) {
        return !trace.claims.at(tensor_row).exists;
      };
      const auto rank = static_cast<Id>(std::ranges::find_if(mesh.ranks, lacks) - mesh.ranks.begin());
      if (tensor.role == TensorSyntax::parameter) {
        if (claim.exists) continue;
        warn(block_.finding(tensor.subject, Rule::ignored_input,
                            fmt::format("no gradient reaches {}, even on one device", name)));
      } else if (rank < mesh.ranks.size()) {
        unreached_inputs_.insert(key);
        if (std::ranges::all_of(mesh.ranks, lacks)) continue;
        warn(mesh.finding(rank, tensor.subject, Rule::collective_mismatch,
                          fmt::format("no gradient reaches {} on {}, which so skips the backward of earlier "
                                      "layers and any collective in it",
                                      name, mesh.who(rank))));
      }
    }
  }

  const Block& block_;
  const Header& header_;
  Mode mode_;
  Sizes sizes_;
  Budget budget_;
  double spent_ = 0;
  bool ran_out_ = false;
  bool knows_its_place_ = false;
  Id assignments_ = 0;
  std::vector<Finding> faults_;
  std::map<std::pair<Id, Rule>, Finding> warnings_;  ///< By line.
  Trace first_rank_;
  std::set<Id> unreached_inputs_;
};

/// A factor that holds at all sizes is told in their names.
Finding in_general_terms(Finding fault, const Attempt& general) {
  const auto same = std::ranges::find_if(general.faults(), [&](const Finding& other) {
    return other.factor && other.factor == fault.factor && other.place.line == fault.place.line &&
           other.rule == fault.rule;
  });
  if (same != general.faults().end()) fault.message = same->message;
  return fault;
}

void summarize(const Block& block, Proof& proof) {
  Sizes sizes = proof.header.sizes;
  World world{block, proof.header, sizes};
  Tape tape(world, 0);
  for (const Claim& claim : std::views::values(proof.first_rank.claims)) {
    const bool output = block.tensors[claim.tensor].role == TensorSyntax::output;
    ++(output ? proof.coverage.outputs : proof.coverage.gradients);
    const Spec& spec = proof.header.specs[claim.tensor];
    for (const Cut& cut : spec.cuts) {
      const std::int64_t members = sizes.given(size_of(cut.axes)).numerator();
      if (!output || cut.zigzag.empty() || members == 1 ||
          &cut != &*std::ranges::find(spec.cuts, cut.dim, &Cut::dim))
        continue;
      std::vector<std::pair<std::int64_t, std::int64_t>> runs;
      for (const Run& run : runs_of(tape, spec.shape[cut.dim], cut, 0)) {
        runs.emplace_back(sizes.given(run.start).numerator(), sizes.given(run.length).numerator());
      }
      proof.coverage.layouts.push_back(
          fmt::format("in the output at line {}, {} rank 0 of {} holds tokens {} of {}",
                      block.terms[cut.term].place.line, text(sizes, cut.axes), members, runs_text(runs),
                      to_string(sizes.given(spec.shape[cut.dim].extent))));
    }
  }
}

}  // namespace

Proof check_block(const Block& block, const Setting& setting) {
  Proof proof{read_header(block, setting), {block.file}};
  for (const Symbol& symbol : proof.header.sizes.symbols()) {
    if (symbol.kind == Symbol::axis && symbol.name != microbatch_axis) proof.coverage.ranks *= symbol.given;
  }
  Attempt general(block, proof.header, Mode::general);
  if (general.passed()) {
    std::move(general).conclude(proof);
  } else {
    std::optional<Attempt> given(std::in_place, block, proof.header, Mode::in_full);
    if (given->ran_out()) given.emplace(block, proof.header, Mode::in_miniature);
    for (const Finding& fault : given->faults()) proof.findings.push_back(in_general_terms(fault, general));
    std::move(*given).conclude(proof);
  }
  if (proof.holds()) summarize(block, proof);
  return proof;
}

}  // namespace pipevet::tensor
