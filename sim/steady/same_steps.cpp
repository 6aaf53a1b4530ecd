#include "sim/steady/same_steps.h"

#include <algorithm>

#include "schedules/ir/accesses.h"

namespace pipevet::steady {

/// Compares one rank's parts of a program, each with the one that is to be its copy.
class StepComparer::Pair {
 public:
  Pair(const StepComparer& comparer, Id rank, const Extension& extension)
      : program_(comparer.analysis_.program),
        matching_(comparer.analysis_.matching),
        first_uses_(comparer.first_uses_),
        extension_(extension),
        distance_(extension.stretches[rank].steps) {}

  bool same_step(Id id) const {
    const Step& a = program_.steps[id];
    const Step& b = program_.steps[id + distance_];
    if (a.op != b.op || a.stream != b.stream || a.hook != b.hook || a.guarded != b.guarded ||
        !same_node(program_.node_of(id), program_.node_of(id + distance_))) {
      return false;
    }
    switch (a.op) {
      case Op::FB: return same_pass(a.arg, b.arg) && same_pass(a.arg + 1, b.arg + 1);
      case Op::p2p:
      case Op::collective: return same_launch(program_.launches[a.arg], program_.launches[b.arg]);
      case Op::kernel: return same_kernel(a.arg, b.arg);
      case Op::wait: return a.arg + distance_ == b.arg;
      case Op::free: return same_buffer(a.arg, b.arg);
      case Op::reduce_grad:
      case Op::unshard:
      case Op::reshard: return a.arg == b.arg;
      case Op::record:
      case Op::sync: return true;
      default: return same_pass(a.arg, b.arg);
    }
  }

 private:
  /// A step of any rank, and one that is to be its copy.
  bool is_copy(Id a, Id b) const { return a + extension_.stretches[program_.rank_of(a)].steps == b; }

  /// A buffer is either used again, or has a new one in its place, of the same age.
  bool same_buffer(Id a, Id b) const {
    return a == b || (a != none && b != none && first_uses_[a] + distance_ == first_uses_[b]);
  }

  bool same_node(const LayerNode& a, const LayerNode& b) const {
    if (a.kind != b.kind || a.direction != b.direction || a.layer != b.layer) return false;
    if (a.pass == none || b.pass == none) return a.pass == b.pass;
    return program_.passes[a.pass].step + distance_ == program_.passes[b.pass].step;
  }

  bool same_pass(Id first, Id second) const {
    const Pass& a = program_.passes[first];
    const Pass& b = program_.passes[second];
    return a.kind == b.kind && a.stage == b.stage && extension_.microbatch(a.mb, 1) == b.mb &&
           same_buffer(a.in, b.in) && same_buffer(a.out, b.out) &&
           (program_.extents.empty() ||
            same_buffer(program_.extents[first].result, program_.extents[second].result));
  }

  bool same_kernel(Id a, Id b) const {
    if (a == none || b == none) return a == b;
    const auto same = [&](Id first, Id second) {
      return same_buffer(program_.operands[first], program_.operands[second]);
    };
    return std::ranges::equal(program_.kernels[a].reads, program_.kernels[b].reads, same) &&
           std::ranges::equal(program_.kernels[a].writes, program_.kernels[b].writes, same);
  }

  bool same_message(Id first, Id second) const {
    const Message& a = program_.messages[first];
    const Message& b = program_.messages[second];
    const Transfer& of_a = matching_.transfers[matching_.transfer_of[first]];
    const Transfer& of_b = matching_.transfers[matching_.transfer_of[second]];
    return a.send == b.send && a.peer == b.peer && a.tensor == b.tensor && same_buffer(a.buffer, b.buffer) &&
           (!a.send || is_copy(of_a.to, of_b.to));
  }

  bool same_collective(Id first, Id second) const {
    const Collective& a = program_.collectives[first];
    const Collective& b = program_.collectives[second];
    return a.kind == b.kind && a.root == b.root && a.tensor == b.tensor && same_buffer(a.in, b.in) &&
           same_buffer(a.out, b.out) &&
           is_copy(matching_.meetings[matching_.meeting_of[first]].steps.front(),
                   matching_.meetings[matching_.meeting_of[second]].steps.front());
  }

  bool same_launch(const Launch& a, const Launch& b) const {
    if (a.comm != b.comm || a.batched != b.batched || !same_kernel(a.also, b.also)) return false;
    if (program_.steps[a.step].op == Op::collective) return same_collective(a.row, b.row);
    return std::ranges::equal(a.messages(), b.messages(),
                              [&](Id first, Id second) { return same_message(first, second); });
  }

  const Program& program_;
  const Matching& matching_;
  const Table<Id>& first_uses_;
  const Extension& extension_;
  Id distance_;
};

StepComparer::StepComparer(const Analysis& analysis)
    : analysis_(analysis), first_uses_(analysis.program.buffer_count(), none) {
  for (const Id step : std::views::reverse(ids(count(analysis.program.steps)))) {
    const auto use = [&](Id buffer, Id /*part*/) { first_uses_[buffer] = step; };
    for_each_access(analysis.program, step, use, use);
  }
}

bool StepComparer::repeat(Id rank, Ids steps, const Extension& extension) const {
  if (*steps.end() + extension.stretches[rank].steps > *analysis_.program.ranks[rank].steps.end())
    return false;
  const Pair pair(*this, rank, extension);
  return std::ranges::all_of(steps, [&](Id step) { return pair.same_step(step); });
}

}  // namespace pipevet::steady
