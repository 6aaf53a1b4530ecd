#include "sim/describe.h"

#include <fmt/ranges.h>

#include "schedules/base/text.h"

namespace pipevet::describe {
namespace {

bool is_layer_node(const Program& program, Id step) {
  const LayerNode node = program.node_of(step);
  return node.pass != none && node.kind != LayerNode::event && program.steps[step].op != Op::wait;
}

/// "attn.F of layer 3 in 2F0", with the kind of a collective where the node does not imply it.
std::string layer_node(const Program& program, Id step, const Pass& of_pass) {
  const LayerNode node = program.node_of(step);
  std::string text = to_string(node);
  if (node.kind > LayerNode::combine && program.steps[step].op == Op::collective) {
    text += fmt::format(" {}", name(program.collective_of(step).kind));
  }
  if (node.layer != LayerNode::no_layer) text += fmt::format(" of layer {}", node.layer);
  return text + " in " + pass(of_pass);
}

std::string batch(const Analysis& analysis, const Launch& launch) {
  constexpr Id most = 4;
  std::vector<std::string> parts;
  for (const Id row : std::views::take(launch.messages(), most)) parts.push_back(message(analysis, row));
  if (launch.size > most) parts.push_back(fmt::format("{} more", launch.size - most));
  return fmt::format("batch {{{}}}", fmt::join(parts, ", "));
}

}  // namespace

std::optional<Action> cell_of(const Analysis& analysis, Id row) {
  const Program& program = analysis.program;
  const Message& message = program.messages[row];
  if (program.from_cells) return Action::of(program.buffer_uses[message.buffer]);

  const Id transfer = analysis.matching.transfer_of[row];
  const Origin sent = analysis.flow.carried(transfer);
  const Id maker = sent.kind == Origin::pass ? sent.row : none;
  const Id neighbour = message.send ? maker : analysis.flow.reader(transfer);
  if (neighbour == none) return std::nullopt;
  const Pass& pass = program.passes[neighbour];
  if (!message.send) {
    return Action::of(pass.kind == Op::F ? Action::RECV_F : Action::RECV_B, pass.stage, pass.mb);
  }
  if (pass.out != message.buffer) return std::nullopt;  // Only passed on.
  return Action::of(pass.kind == Op::F ? Action::SEND_F : Action::SEND_B, pass.stage, pass.mb);
}

std::string pass(const Pass& pass) { return to_string(Action::of(pass)); }

std::string message(const Analysis& analysis, Id row) {
  if (const auto cell = cell_of(analysis, row)) return to_string(*cell);
  const Message& message = analysis.program.messages[row];
  const Transfer& transfer = analysis.matching.transfers[analysis.matching.transfer_of[row]];
  const bool is_shape =
      analysis.program.node_of(message.send ? transfer.from : transfer.to).kind == LayerNode::shapes;
  const std::string name = is_shape ? "a shape" : analysis.program.buffer_name(message.buffer);
  return message.send ? fmt::format("send({} to {})", name, message.peer)
                      : fmt::format("recv({} from {})", name, message.peer);
}

std::string step(const Analysis& analysis, Id step) {
  const Program& program = analysis.program;
  const Op op = program.steps[step].op;
  const Id arg = program.steps[step].arg;
  if (is_layer_node(program, step))
    return layer_node(program, step, program.passes[program.node_of(step).pass]);
  switch (op) {
    case Op::FB: return fmt::format("({};{})", pass(program.passes[arg]), pass(program.passes[arg + 1]));
    case Op::p2p: {
      const Launch& launch = program.launches[arg];
      return launch.batched ? batch(analysis, launch) : message(analysis, launch.row);
    }
    case Op::collective: {
      const Collective& own = program.collective_of(step);
      return fmt::format("{} {} on {}", own.call.empty() ? name(own.kind) : own.call,
                         program.request_name(step), program.comms[program.launches[arg].comm].name);
    }
    case Op::reduce_grad: return to_string(Action::of(Action::REDUCE_GRAD, arg));
    case Op::unshard: return to_string(Action::of(Action::UNSHARD, arg));
    case Op::reshard: return to_string(Action::of(Action::RESHARD, arg));
    case Op::kernel: return program.kernels[arg].name;
    case Op::record: return "event " + program.request_name(step);
    case Op::wait:
      return "the wait for " + (program.steps[arg].op == Op::record ? "event " : std::string()) +
             program.request_name(arg);
    case Op::sync: return "the sync";
    case Op::free: return "the free of " + program.buffer_name(arg);
    default: return pass(program.passes[arg]);
  }
}

std::string node(const Analysis& analysis, Id node, const std::function<Id(Id)>& renumber) {
  const Program& program = analysis.program;
  const Graph& graph = analysis.graph;
  const auto renumbered = [&](auto thing) {
    if (renumber) thing.mb = renumber(thing.mb);
    return thing;
  };
  if (graph.is_transfer(node)) {
    if (const Id send = analysis.matching.transfers[graph.transfer_at(node)].send; send != none) {
      const auto cell = cell_of(analysis, send);
      return cell ? to_string(renumbered(*cell)) : message(analysis, send);
    }
    const Pass maker = renumbered(program.passes[analysis.flow.carried(graph.transfer_at(node)).row]);
    return to_string(
        Action::of(maker.kind == Op::F ? Action::SEND_F : Action::SEND_B, maker.stage, maker.mb));
  }
  const Id id = graph.is_step(node) ? node : analysis.matching.meetings[graph.meeting_at(node)].steps.front();
  const Step& own = program.steps[id];
  const auto name_of = [&](Id row) { return pass(renumbered(program.passes[row])); };
  if (is_layer_node(program, id))
    return layer_node(program, id, renumbered(program.passes[program.node_of(id).pass]));
  if (own.op == Op::FB) return fmt::format("({};{})", name_of(own.arg), name_of(own.arg + 1));
  return is_pass(own.op) ? name_of(own.arg) : step(analysis, id);
}

std::string deadlocked(const std::set<Id>& ranks) {
  if (ranks.size() == 1) return fmt::format("rank {} waits for itself", *ranks.begin());
  if (ranks.size() > 6) return fmt::format("{} ranks wait for one another", ranks.size());
  std::vector<std::string> numbers;
  numbers.reserve(ranks.size());
  for (const Id rank : ranks) numbers.push_back(std::to_string(rank));
  return fmt::format("ranks {} wait for {}", enumerate(numbers, "and"),
                     ranks.size() == 2 ? "each other" : "one another");
}

std::string product(const Product& product) {
  return fmt::format("the {} of microbatch {} from stage {}", product.forward ? "activation" : "gradient",
                     product.mb, product.stage);
}

std::string buffer(const Program& program, Id buffer) {
  if (!program.from_cells) return "buffer " + program.buffer_name(buffer);
  const auto [mb, stage, role] = program.buffer_uses[buffer];
  const bool input = role == BufferUse::forward_in || role == BufferUse::backward_in;
  const bool forward = role == BufferUse::forward_in || role == BufferUse::forward_out;
  return fmt::format("the {} of {}", input ? "input" : "output", pass({forward ? Op::F : Op::B, stage, mb}));
}

std::string queue(const Program& program, const Queue& queue) {
  const std::string& comm = program.comms[queue.comm].name;
  return queue.peer == none ? comm : fmt::format("{} with rank {}", comm, queue.peer);
}

std::string where(const Program& program, Id step) {
  if (const std::string_view site = program.site_of(step); !site.empty()) {
    return std::string(site.substr(site.rfind('/') + 1));
  }
  const Place place = program.place_of(step);
  const bool is_cell = place.column != 0 && program.from_cells;
  if (is_cell) return locate(program.file.substr(program.file.rfind('/') + 1), place);
  if (place.line > 1) return fmt::format("step {}, line {}", program.index_of(step), place.line);
  return fmt::format("step {}", program.index_of(step));
}

std::string cite(const Analysis& analysis, Id step) {
  return fmt::format("{} ({})", describe::step(analysis, step), where(analysis.program, step));
}

}  // namespace pipevet::describe
