#include "schedules/layers/rewriter.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>

#include "schedules/base/limits.h"

namespace pipevet {

Rewriter::Rewriter(const Program& from, Program& to)
    : Builder(to), from_(from), to_(to), steps_(from.steps.size()), passes_(from.passes.size()) {
  to.stages = from.stages;
  to.microbatches = from.microbatches;
  to.forward_only = from.forward_only;
  to.ideal = from.ideal;
  to.placement = from.placement;
  to.inputs = from.inputs;
  to.source = from.source;
  to.releases = from.releases;
  to.width = from.width;
  to.folded = from.folded;
  to.tensors = from.tensors;
  to.stage_facts = from.stage_facts;
  to.comms = from.comms;
  to.streams = from.streams;
  to.file = from.file;
  to.capture = {.sites = {},
                .runtime = from.capture.runtime,
                .notes = from.capture.notes,
                .doubts = {},
                .values = from.capture.values};
  // Steps and ranks get other numbers, so a doubt about one becomes a doubt about all.
  if (!from.capture.doubts.empty()) to.capture.doubts.assign(limits::ranks.most, 0);
  const auto avoid = [&](std::string_view name) {
    if (name.starts_with('%')) taken_.insert(name);
  };
  for (const Id buffer : ids(count(from.buffer_names))) avoid(from.buffer_names[buffer]);
  std::ranges::for_each(from.inputs, avoid);
}

void Rewriter::begin_rank(Id rank, Id place) {
  rank_ = rank;
  place_ = place;
  const Ids buffers = from_.ranks[rank].buffers;
  buffer_shift_ = to_.buffer_count() - *buffers.begin();
  for (const Id old : buffers) {
    new_buffer();
    if (!from_.buffer_names.empty()) to_.buffer_names.push_back(from_.buffer_names[old]);
  }
}

void Rewriter::finish_rank() {
  end_rank();
  for (const Id step : to_.ranks.back().steps) {
    if (Id& pass = to_.layer_nodes[step].pass; pass != none) pass = passes_[pass];
  }
  // Two passes that were overlapped stay partners, though each may now be a step of its own.
  to_.extents.resize(to_.passes.size());
  for (const Id step : from_.ranks[rank_].steps) {
    for (const Id pass : from_.passes_of(step)) {
      if (const Id partner = from_.partner_of(pass); partner != none) {
        to_.extents[passes_[pass]].partner = passes_[partner];
      }
    }
  }
}

void Rewriter::finish() {
  to_.derive_extents();
  // A file knows a communicator by its name alone.
  std::unordered_set<std::string_view> names;
  for (Communicator& comm : to_.comms) {
    while (!names.insert(comm.name).second) comm.name += '\'';
  }
}

Id Rewriter::scratch() {
  const Id id = new_buffer();
  if (from_.buffer_names.empty()) return id;
  std::string name = fmt::format("%{}", id - to_.buffer_count());
  while (taken_.contains(name)) name += '\'';
  to_.buffer_names.push_back(name);
  return id;
}

void Rewriter::tag(Id source, const LayerNode& node) {
  mark(node);
  if (!from_.places.empty()) {
    to_.places.resize(to_.steps.size(), source == none ? Place{} : from_.places[source]);
  }
  while (!from_.capture.sites.empty() && to_.capture.sites.size() < to_.steps.size()) {
    to_.capture.sites.push_back(from_.site_of(source));
  }
}

Pass Rewriter::renumbered(Id pass) {
  Pass copy = from_.passes[pass];
  copy.in = buffer(copy.in);
  copy.out = buffer(copy.out);
  copy.replica = place_;
  return copy;
}

/// Leaves them in `reads_` and `writes_`.
void Rewriter::renumber_operands(const Kernel& kernel) {
  reads_.clear();
  writes_.clear();
  for (const Id row : kernel.reads) reads_.push_back(buffer(from_.operands[row]));
  for (const Id row : kernel.writes) writes_.push_back(buffer(from_.operands[row]));
}

Id Rewriter::copy_pass(Id pass, Id result) {
  passes_[pass] = count(to_.passes);
  const Id id = Builder::pass(renumbered(pass));
  to_.extents.resize(to_.passes.size());
  to_.extents.back().result = result;
  tag(from_.passes[pass].step);
  return id;
}

Id Rewriter::copy_launch(Id step, Id comm) {
  const Launch& launch = from_.launch_of(step);
  if (comm == none) comm = launch.comm;
  if (from_.steps[step].op == Op::collective) {
    Collective call = from_.collectives[launch.row];
    call.in = buffer(call.in);
    call.out = buffer(call.out);
    const Communicator& group = from_.comms[launch.comm];
    if (call.root != none) call.root += place_ - (place_ / group.stride % group.size * group.stride);
    return collective(comm, std::move(call));
  }
  messages_.clear();
  for (const Id row : launch.messages()) {
    Message& message = messages_.emplace_back(from_.messages[row]);
    message.buffer = buffer(message.buffer);
    message.peer += place_;
  }
  return p2p(comm, launch.batched, messages_);
}

Id Rewriter::copy(Id step, Id comm) {
  const Step& old = from_.steps[step];
  Id& id = steps_[step];
  if (old.op == Op::FB) {
    passes_[old.arg] = count(to_.passes);
    passes_[old.arg + 1] = count(to_.passes) + 1;
    id = overlap(renumbered(old.arg), renumbered(old.arg + 1));
  } else if (is_pass(old.op)) {
    id = copy_pass(old.arg, from_.extents.empty() ? none : buffer(from_.extents[old.arg].result));
  } else if (is_launch(old.op)) {
    id = copy_launch(step, comm);
    if (const Id further = from_.launch_of(step).also; further != none) {
      renumber_operands(from_.kernels[further]);
      also(reads_, writes_);
    }
  } else if (old.op == Op::kernel) {
    renumber_operands(from_.kernels[old.arg]);
    id = kernel(from_.kernels[old.arg].name, reads_, writes_);
  } else if (old.op == Op::free) {
    id = free(buffer(old.arg), old.guarded);
  } else {
    id = Builder::step(old.op, old.op == Op::wait ? steps_[old.arg] : old.arg);
  }
  tag(step, from_.node_of(step));
  return id;
}

}  // namespace pipevet
