#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "schedules/base/error.h"
#include "schedules/base/releases.h"
#include "schedules/base/table.h"
#include "schedules/ir/capture.h"
#include "schedules/ir/layer_node.h"
#include "schedules/ir/op.h"

namespace pipevet {

/// One thing that a rank's host issues: a pass, a launch, a kernel, a wait and so on.
struct Step {
  Op op = Op::sync;
  /// The row of Program::streams that it runs on. For a launch, the caller's stream.
  std::uint8_t stream = 0;
  Hook hook = Hook::no;
  /// For a free: the allocator may know of the buffer's sends, and hold the memory until they end.
  bool guarded = false;
  /// The operand, whose meaning depends on `op`. It is a row of Program::passes (for FB, the first of two),
  /// Program::launches or Program::kernels; the stage of a reduce_grad, unshard or reshard; the step that a
  /// wait is for; or the buffer that a free drops.
  Id arg = none;
};

/// One stage's forward or backward for one microbatch.
struct Pass {
  Op kind = Op::F;  ///< F, B, I or W.
  Id stage = 0;
  Id mb = 0;      ///< The microbatch.
  Id in = none;   ///< The buffer that holds its incoming activation or gradient, or `none`.
  Id out = none;  ///< The buffer that gets its outgoing activation or gradient, or `none`.
  /// The step that runs the pass. Once the pass is expanded into layers, that step only reads `in` and hands
  /// over `out`, in no time.
  Id step = none;
  Id replica = 0;  ///< The index of its rank among the ranks that make up one pipeline rank.
};

/// The stretch of steps that a pass covers once it is expanded into layers.
struct Extent {
  Id first = none;    ///< The first of the pass's steps.
  Id last = none;     ///< The last of the pass's steps.
  Id partner = none;  ///< The other pass of the combined step that this one came from, or `none`.
  Id result = none;   ///< The buffer in which the pass's layer nodes leave what its own step hands over.
};

/// One end of a transfer: a send or a receive.
struct Message {
  bool send = false;  ///< True for a send, and false for a receive.
  Id buffer = none;
  Id peer = 0;       ///< The rank at the other end.
  Id tensor = none;  ///< Its type, as a row of Program::tensors, or `none` if that is not stated.
};

/// One call that communicates: a send, a receive, a batch of those, or a collective.
struct Launch {
  Id step = none;        ///< The step that makes the call.
  Id comm = 0;           ///< Its communicator, as a row of Program::comms.
  Id row = 0;            ///< Its first row of Program::messages, or its row of Program::collectives.
  Id size = 0;           ///< The number of its messages, which is 0 for a collective.
  bool batched = false;  ///< Whether it is a batch, as from `batch_isend_irecv`, even of one message.
  Id also = none;        ///< The row of Program::kernels that lists its further reads and writes, or `none`.

  /// The launch's rows of Program::messages.
  Ids messages() const { return ids(row, row + size); }
};

/// One rank's call of a collective.
struct Collective {
  CollectiveKind kind = CollectiveKind::barrier;
  Id in = none;          ///< The buffer that it reads, or `none`.
  Id out = none;         ///< The buffer that it writes, or `none`.
  Id root = none;        ///< The root's rank, or `none` if there is none or it is not stated.
  Id tensor = none;      ///< Its type, as a row of Program::tensors, or `none` if that is not stated.
  std::string origin{};  ///< What the call is for, such as "gradient norm". Members that state it must agree.
  std::string call{};    ///< The framework's name for the call, with any reduction, such as "reduce(sum)".
  /// For an all-to-all, the elements that it sends to each member, by rising rank. Empty if not stated.
  std::vector<std::int64_t> sends{};
  std::vector<std::int64_t> expects{};  ///< The same for the elements that it expects from each member.

  /// What a collective that pipevet has added to a pass or a stage belongs to. No file records it.
  struct Owner {
    LayerNode::Kind node = LayerNode::other;  ///< The node that it serves, if it is part of a pass.
    Id stage = none;                          ///< The stage whose weights or gradients it carries whole.
    bool experts = false;                     ///< Whether those are the routed experts'.
  };
  Owner owner{};
};

/// Work on the device that is not a whole pass.
struct Kernel {
  std::string name;
  Ids reads;   ///< The rows of Program::operands that list the buffers it reads.
  Ids writes;  ///< The rows of Program::operands that list the buffers it writes.
};

/// What a launch says of its tensor. Any part may be left unsaid. Strides are in elements.
struct TensorType {
  std::optional<std::vector<std::int64_t>> shape;
  std::optional<std::vector<std::int64_t>> strides;
  std::string dtype;

  auto operator<=>(const TensorType&) const = default;
};

/// A group of ranks that communicate: a process group.
struct Communicator {
  std::string name;
  std::vector<Id> members{};  ///< The ranks in the group. Empty if it has every rank.
  Id size = 1;                ///< In a folded program, the number of ranks that each member stands for.
  Id stride = 1;  ///< In a folded program, how far apart the ranks are that one member stands for.
};

/// What a stage's block declares about the stage's input, output and parameters.
struct StageFacts {
  Id input = none;   ///< The type of the stage's input, as a row of Program::tensors, or `none`.
  Id output = none;  ///< The type of the stage's output, as a row of Program::tensors, or `none`.
  bool input_has_grad = false;
  bool output_has_grad = false;
  std::vector<std::string> parameters;  ///< The names of the parameters that are trained.
};

/// Which pass a buffer serves, and how, in a program made from an order. PyTorch keeps a buffer for each use.
struct BufferUse {
  enum Role : std::uint8_t { forward_in, forward_out, backward_in, backward_out };

  Id mb = 0;
  std::uint16_t stage = 0;
  Role role = forward_in;
};

/// What each rank does in one training step, in the order that its host issues it.
/// Every table lists rank 0's rows, then rank 1's, and so on. Builder fills them.
struct Program {
  /// The ids of one rank's steps, launches and buffers.
  struct Rank {
    Ids steps;
    Ids launches;
    Ids buffers;
  };

  Id stages = 0;
  Id microbatches = 0;
  bool forward_only = false;
  bool ideal = false;  ///< Whether it has only passes, joined by their data with no queues between them.
  /// For each stage, its rank, or `none` if it lives on two. Empty if that is not stated.
  std::vector<Id> placement;
  std::set<std::string> inputs;  ///< The names of the buffers that hold a value from the start.
  Releases releases;             ///< The releases that are to run the program, as far as they are known.
  std::string source;            ///< What the program was made from, as JSON text.

  /// The number of adjacent ranks that make up one pipeline rank, by tensor, context and data parallelism.
  Id width = 1;
  /// Whether only the first rank of each pipeline rank has steps, and stands for the rest, which do the same.
  bool folded = false;

  std::vector<Rank> ranks;
  Table<Step> steps;
  Table<Pass> passes;
  Table<Launch> launches;
  Table<Message> messages;
  Table<Collective> collectives;
  Table<Kernel> kernels;
  Table<Id> operands;  ///< The buffers that kernels read and write, one kernel's after another.
  std::vector<TensorType> tensors;
  std::vector<StageFacts> stage_facts;  ///< For each stage, what its block declares. Empty without blocks.
  std::vector<Communicator> comms;
  std::vector<std::string> streams{"compute"};  ///< The names of the streams, which all ranks share.

  Table<LayerNode> layer_nodes;  ///< For each step, what it stands for. Empty if no step has a layer node.
  Table<Extent> extents;  ///< For each pass, the steps that it covers. It may be empty if passes are whole.
  Id layers = 0;          ///< The number of layers that `layer_nodes` names.

  std::string file;     ///< The file that the program was read from, or empty.
  Table<Place> places;  ///< For each step, where it stands in `file`. Empty if that is not known.
  /// For each step, the `id` that the file gives its launch or event. Empty if the names are not from a file.
  Strings request_names;
  /// For each buffer, the name that the file gives it. Empty if the names are not from a file.
  Strings buffer_names;
  Table<BufferUse> buffer_uses;  ///< For each buffer, the pass that it serves. Empty unless `from_cells`.
  bool from_cells = false;       ///< Whether the program was lowered from the cells of an order.
  Capture capture;

  /// Rank 0 and each `stride`-th after it.
  auto every(Id stride) const {
    return std::views::transform(ids(count(ranks) / stride), [stride](Id i) { return i * stride; });
  }
  /// The number of ranks that each rank with steps stands for.
  Id fold() const { return folded ? width : 1; }
  /// The number of steps over all ranks, those that are folded away included.
  std::uint64_t total_steps() const { return std::uint64_t{fold()} * steps.size(); }
  /// The number of ranks that list each pass: `width`, or 1 in a folded program.
  Id replicas() const { return width / fold(); }
  /// The ranks that have steps of their own.
  auto written_ranks() const { return every(fold()); }
  /// The first rank of each pipeline rank.
  auto pipeline_ranks() const { return every(width); }

  /// The rows of `passes` that a step runs: two for FB, one for F, B, I or W, and none for any other op.
  Ids passes_of(Id step) const {
    const Step& s = steps[step];
    return is_pass(s.op) ? ids(s.arg, s.arg + (s.op == Op::FB ? 2 : 1)) : ids(0);
  }
  /// The launch that a step makes. The step must be a p2p or a collective.
  const Launch& launch_of(Id step) const { return launches[steps[step].arg]; }
  /// The collective that a step calls. The step must be one.
  const Collective& collective_of(Id step) const { return collectives[launch_of(step).row]; }
  /// The number of a communicator's members that have steps of their own.
  Id member_count(Id comm) const {
    return comms[comm].members.empty() ? count(ranks) / fold() : count(comms[comm].members);
  }
  /// Whether any step has this op. It scans all the steps.
  bool has(Op op) const { return std::ranges::find(steps, op, &Step::op) != steps.end(); }
  /// Whether a buffer holds a value from the start.
  bool is_input(Id buffer) const { return !inputs.empty() && inputs.contains(buffer_name(buffer)); }
  Id buffer_count() const { return ranks.empty() ? 0 : *ranks.back().buffers.end(); }
  /// Where a step stands in `file`, as far as that is known.
  Place place_of(Id step) const { return places.empty() ? Place{} : places[step]; }
  /// The `file:line` of the captured code that issued a step, or empty.
  std::string_view site_of(Id step) const { return step < capture.sites.size() ? capture.sites[step] : ""; }
  /// Whether a real run of the captured code is sure to issue a step, or for `none` every step of every rank.
  /// It is true for a program that was not captured.
  bool is_sure(Id step) const {
    return capture.doubts.empty() ||
           (step != none && index_of(step) < capture.doubts[rank_of(step) / fold()]);
  }
  /// Whether the capture followed a rank to its end, so that a real run issues nothing there but its steps.
  bool is_whole(Id rank) const { return capture.doubts.empty() || capture.doubts[rank / fold()] == none; }

  /// The row of `passes` for the forward that a step runs, or `none`.
  Id forward_of(Id step) const {
    const Op op = steps[step].op;
    const Id arg = steps[step].arg;
    if (op == Op::FB) return passes[arg].kind == Op::F ? arg : arg + 1;
    return op == Op::F ? arg : none;
  }
  /// The row of `passes` for the B, I or W that a step runs, or `none`.
  Id backward_of(Id step) const {
    const Op op = steps[step].op;
    const Id arg = steps[step].arg;
    if (op == Op::FB) return passes[arg].kind == Op::F ? arg + 1 : arg;
    return is_pass(op) && op != Op::F ? arg : none;
  }

  /// The layer node that a step stands for. Its kind is `other` in a program with no layer nodes.
  LayerNode node_of(Id step) const { return layer_nodes.empty() ? LayerNode{} : layer_nodes[step]; }
  /// The first step of a pass, which for a whole pass is its only one.
  Id first_step(Id pass) const { return extents.empty() ? passes[pass].step : extents[pass].first; }
  /// The last step of a pass, which for a whole pass is its only one.
  Id last_step(Id pass) const { return extents.empty() ? passes[pass].step : extents[pass].last; }
  /// Whether a pass is spread over the steps of its layer nodes.
  bool is_expanded(Id pass) const { return first_step(pass) != last_step(pass); }
  /// Whether any pass is expanded. It scans all the passes.
  bool has_layers() const {
    return std::ranges::any_of(ids(count(extents)), [&](Id pass) { return is_expanded(pass); });
  }
  /// The pass that a pass is overlapped with in a combined step, or `none`.
  Id partner_of(Id pass) const;
  /// Sets `layers`, and the first and last step of each extent, from `layer_nodes`.
  void derive_extents();

  /// The rank that issues a step, found by binary search.
  Id rank_of(Id step) const;
  /// A step's index in its rank's list.
  Id index_of(Id step) const { return step - *ranks[rank_of(step)].steps.begin(); }
  /// A buffer's name in the file, or else a name by its number on its rank, such as "b3".
  std::string buffer_name(Id buffer) const;
  /// The name by which a wait refers to a step's launch or event: the file's, or else one such as "r3" or
  /// "e7".
  std::string request_name(Id step) const;
};

}  // namespace pipevet
