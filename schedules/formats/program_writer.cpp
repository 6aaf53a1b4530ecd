// One step a line, so that findings have useful line numbers and edits make small diffs.

#include <fmt/ranges.h>

#include <utility>

#include "schedules/formats/formats.h"
#include "schedules/formats/notes.h"

namespace pipevet {
namespace {

class ProgramWriter {
 public:
  ProgramWriter(const Program& program, Output& out) : program_(program), out_(out) {}

  void write() {
    write_header();
    out_.write(R"(,"ranks":[)");
    list(program_.written_ranks(), [&](Id rank) {
      out_.write("\n[");
      list(program_.ranks[rank].steps, [&](Id step) { write_step(step); }, ",\n ");
      out_.write("]");
    });
    out_.write("]}\n");
  }

 private:
  template <class Range, class Write>
  void list(Range&& range, Write write, std::string_view separator = ",") {
    bool first = true;
    for (const auto& element : std::forward<Range>(range)) {
      if (!std::exchange(first, false)) out_.write(separator);
      write(element);
    }
  }

  void write_header() {
    out_.write(R"({"format":"pipevet-program","version":1)");
    if (!program_.source.empty()) out_.print(R"(,"source":{})", program_.source);
    out_.print(",\n\"stages\":{},\"microbatches\":{},\"forward_only\":{}", program_.stages,
               program_.microbatches, program_.forward_only);
    if (!program_.placement.empty()) {
      out_.write(R"(,"placement":[)");
      list(program_.placement,
           [&](Id rank) { out_.write(rank == none ? "null" : std::to_string(number(rank))); });
      out_.write("]");
    }
    auto listed =
        std::views::filter(program_.comms, [](const Communicator& comm) { return !comm.members.empty(); });
    if (!listed.empty()) {
      out_.write(R"(,"comms":{)");
      list(listed, [&](const Communicator& comm) {
        out_.print(
            "{}:[{}]", json_string(comm.name),
            fmt::join(std::views::transform(comm.members, [&](Id rank) { return number(rank); }), ","));
      });
      out_.write("}");
    }
    if (program_.width > 1) write_mesh();
    if (!program_.inputs.empty()) {
      out_.write(R"(,"inputs":[)");
      list(program_.inputs, [&](const std::string& input) { out_.write(json_string(input)); });
      out_.write("]");
    }
    const Capture& capture = program_.capture;
    if (!capture.runtime.empty()) out_.print(R"(,"runtime":{})", json_string(capture.runtime));
    const auto [torch, megatron] = program_.releases;
    if (torch != nullptr) out_.print(R"(,"torch":"{}")", to_string(torch->version));
    if (megatron != nullptr) out_.print(R"(,"megatron":"{}")", to_string(megatron->version));
    if (!capture.notes.empty()) {
      out_.write(R"(,"notes":[)");
      list(capture.notes, [&](const Finding& note) { write_note(note, out_); }, ",\n ");
      out_.write("]");
    }
    if (capture.values) {
      out_.write(R"(,"values":)");
      write_values(*capture.values, out_);
    }
  }

  void write_mesh() {
    out_.print(R"(,"mesh":{{"width":{},"folded":{},"groups":{{)", program_.width, program_.folded);
    list(std::views::filter(program_.comms, [](const Communicator& comm) { return comm.size > 1; }),
         [&](const Communicator& comm) {
           out_.print(R"({}:{{"size":{},"stride":{}}})", json_string(comm.name), comm.size, comm.stride);
         });
    out_.write("}}");
  }

  void write_node(Id step) {
    const auto write_link = [&](std::string_view key, const Pass& pass) {
      out_.print(R"(,"{}":{{"op":"{}","stage":{},"mb":{}}})", key, name(pass.kind), pass.stage, pass.mb);
    };
    const Id partner =
        is_backward(program_.steps[step].op) ? program_.partner_of(program_.steps[step].arg) : none;
    if (partner != none) write_link("with", program_.passes[partner]);
    const Id result = program_.passes_of(step).size() == 1 && !program_.extents.empty()
                          ? program_.extents[program_.steps[step].arg].result
                          : none;
    if (result != none) out_.print(R"(,"result":{})", buffer(result));
    const LayerNode node = program_.node_of(step);
    if (node.kind == LayerNode::other) return;
    out_.print(R"(,"node":"{}")", to_string(node));
    if (node.layer != LayerNode::no_layer) out_.print(R"(,"layer":{})", node.layer);
    if (node.pass != none) write_link("pass", program_.passes[node.pass]);
  }

  void write_step(Id id) {
    const Step& step = program_.steps[id];
    out_.print(R"({{"op":"{}")", name(step.op));
    switch (step.op) {
      case Op::F:
      case Op::B:
      case Op::I:
      case Op::W:
        out_.write(",");
        write_pass(program_.passes[step.arg]);
        break;
      case Op::FB: write_overlap(id); break;
      case Op::p2p: write_p2p(program_.launch_of(id)); break;
      case Op::collective: write_collective(program_.launch_of(id)); break;
      case Op::reduce_grad:
      case Op::unshard:
      case Op::reshard: out_.print(R"(,"stage":{})", step.arg); break;
      case Op::kernel: write_kernel(program_.kernels[step.arg]); break;
      case Op::record: out_.print(R"(,"id":{})", request(id)); break;
      case Op::wait: out_.print(R"(,"id":{})", request(step.arg)); break;
      case Op::sync: break;
      case Op::free: out_.print(R"(,"buffer":{})", buffer(step.arg)); break;
    }
    if (is_launch(step.op) && program_.launch_of(id).also != none) {
      write_operands(program_.kernels[program_.launch_of(id).also]);
    }
    if (step.guarded) out_.write(R"(,"guarded":true)");
    if (step.hook != Hook::no) out_.print(R"(,"hook":"{}")", name(step.hook));
    write_node(id);
    if (step.stream != 0) out_.print(R"(,"stream":{})", json_string(program_.streams[step.stream]));
    if (!program_.site_of(id).empty()) out_.print(R"(,"at":{})", json_string(program_.site_of(id)));
    out_.write("}");
  }

  void write_pass(const Pass& pass) {
    out_.print(R"("stage":{},"mb":{})", pass.stage, pass.mb);
    if (pass.kind != Op::W) out_.print(R"(,"in":{},"out":{})", buffer(pass.in), buffer(pass.out));
  }

  void write_overlap(Id step) {
    const Pass& backward = program_.passes[program_.backward_of(step)];
    out_.write(R"(,"forward":{)");
    write_pass(program_.passes[program_.forward_of(step)]);
    out_.write(backward.kind == Op::I ? R"(},"backward":{"op":"I",)" : R"(},"backward":{)");
    write_pass(backward);
    out_.write("}");
  }

  void write_launch(const Launch& launch) {
    out_.print(R"(,"id":{},"comm":{})", request(launch.step), json_string(program_.comms[launch.comm].name));
  }

  void write_p2p(const Launch& launch) {
    write_launch(launch);
    out_.print(R"(,"batched":{},"ops":[)", launch.batched);
    list(launch.messages(), [&](Id id) {
      const Message& message = program_.messages[id];
      out_.print(R"({{"{}":{},"peer":{})", message.send ? "send" : "recv", buffer(message.buffer),
                 number(message.peer));
      write_tensor(message.tensor);
      out_.write("}");
    });
    out_.write("]");
  }

  void write_collective(const Launch& launch) {
    const Collective& collective = program_.collectives[launch.row];
    write_launch(launch);
    out_.print(R"(,"kind":"{}","in":{},"out":{})", name(collective.kind), buffer(collective.in),
               buffer(collective.out));
    if (collective.root != none) out_.print(R"(,"root":{})", number(collective.root));
    if (!collective.origin.empty()) out_.print(R"(,"origin":{})", json_string(collective.origin));
    if (!collective.call.empty()) out_.print(R"(,"call":{})", json_string(collective.call));
    if (!collective.sends.empty()) out_.print(R"(,"sends":[{}])", fmt::join(collective.sends, ","));
    if (!collective.expects.empty()) out_.print(R"(,"expects":[{}])", fmt::join(collective.expects, ","));
    write_tensor(collective.tensor);
  }

  void write_kernel(const Kernel& kernel) {
    out_.print(R"(,"name":{})", json_string(kernel.name));
    write_operands(kernel);
  }

  void write_operands(const Kernel& kernel) {
    const auto write_buffer = [&](Id row) { out_.write(buffer(program_.operands[row])); };
    out_.write(R"(,"reads":[)");
    list(kernel.reads, write_buffer);
    out_.write(R"(],"writes":[)");
    list(kernel.writes, write_buffer);
    out_.write("]");
  }

  void write_tensor(Id id) {
    if (id == none) return;
    const TensorType& type = program_.tensors[id];
    if (type.shape) out_.print(R"(,"shape":[{}])", fmt::join(*type.shape, ","));
    if (type.strides) out_.print(R"(,"strides":[{}])", fmt::join(*type.strides, ","));
    if (!type.dtype.empty()) out_.print(R"(,"dtype":{})", json_string(type.dtype));
  }

  /// A folded file numbers its ranks by pipeline rank.
  Id number(Id rank) const { return rank / program_.fold(); }
  std::string buffer(Id id) const { return id == none ? "null" : json_string(program_.buffer_name(id)); }
  std::string request(Id step) const { return json_string(program_.request_name(step)); }

  const Program& program_;
  Output& out_;
};

}  // namespace

void write_program(const Program& program, Output& out) { ProgramWriter(program, out).write(); }

}  // namespace pipevet
