#include "traces/chrome_trace.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "sim/describe.h"
#include "sim/forecast.h"
#include "sim/summary.h"

namespace pipevet {
namespace {

/// Converts milliseconds to whole nanoseconds, which is Perfetto's unit: rounding there must not make
/// neighbours overlap.
double nanoseconds(double time) { return std::round(time * 1e6); }
double microseconds(double time) { return nanoseconds(time) / 1e3; }

class TraceWriter {
 public:
  TraceWriter(const Analysis& analysis, Output& out, const JobCosts* costs)
      : analysis_(analysis),
        program_(analysis.program),
        out_(out),
        costs_(costs),
        critical_(analysis.graph.size()) {
    if (!analysis.timeline.complete) return;
    for (const PathNode on_path : critical_path(analysis)) critical_[on_path.node] = true;
  }

  void write() {
    out_.write(R"({"displayTimeUnit":"ms","traceEvents":[)");
    for (const Id rank : program_.written_ranks()) {
      name_tracks(rank);
      for (const Id step : program_.ranks[rank].steps) write_step(rank, step);
      write_memory(rank);
      if (costs_ != nullptr) write_bytes(rank, *costs_);
    }
    for (const Id transfer : ids(count(analysis_.matching.transfers))) write_arrow(transfer);
    out_.write("\n]}\n");
  }

 private:
  template <class... Args>
  void event(fmt::format_string<Args...> format, Args&&... args) {
    out_.write(std::exchange(first_, false) ? "\n" : ",\n");
    out_.print(format, std::forward<Args>(args)...);
  }

  /// Ranks count from 0, but Perfetto keeps process and thread 0 for the kernel's idle task.
  static Id pid(Id rank) { return rank + 1; }

  /// The id of a step's thread. A rank has one for each stream, two for expanded passes, and one for each
  /// queue, and no two ranks share an id.
  std::uint64_t tid(Id step) const {
    const Step& s = program_.steps[step];
    const std::uint64_t tracks = program_.streams.size() + 2;
    const std::uint64_t ranks = program_.ranks.size();
    if (is_launch(s.op)) return 1 + ranks + (ranks * tracks) + analysis_.matching.queue_of[s.arg];
    const std::uint64_t track = is_expanded(step) ? tracks - (s.op == Op::F ? 2 : 1) : s.stream;
    return 1 + ranks + (program_.rank_of(step) * tracks) + track;
  }

  bool is_expanded(Id step) const {
    return is_pass(program_.steps[step].op) && program_.is_expanded(program_.steps[step].arg);
  }

  std::string track_name(Id step) const {
    const Step& s = program_.steps[step];
    const Matching& matching = analysis_.matching;
    if (is_launch(s.op)) {
      return "queue " + describe::queue(program_, matching.queues[matching.queue_of[s.arg]]);
    }
    if (is_expanded(step)) return s.op == Op::F ? "forward passes" : "backward passes";
    return program_.streams[s.stream];
  }

  void name_tracks(Id rank) {
    const std::string label = program_.folded ? fmt::format("ranks {} to {}", rank, rank + program_.width - 1)
                                              : fmt::format("rank {}", rank);
    event(R"({{"ph":"M","name":"process_name","pid":{},"args":{{"name":"{}"}}}})", pid(rank), label);
    event(R"({{"ph":"M","name":"process_sort_index","pid":{},"args":{{"sort_index":{}}}}})", pid(rank), rank);
    std::set<std::uint64_t> named;
    for (const Id step : program_.ranks[rank].steps) {
      const Op op = program_.steps[step].op;
      if ((!is_work(op) && !is_launch(op)) || !named.insert(tid(step)).second) continue;
      event(R"({{"ph":"M","name":"thread_name","pid":{},"tid":{},"args":{{"name":{}}}}})", pid(rank),
            tid(step), json_string(track_name(step)));
    }
  }

  /// The halves of an FB share its time equally, because slices of one track may not overlap.
  Span span_of(Id pass) const {
    const Id step = program_.passes[pass].step;
    const double start = analysis_.timeline.spans[program_.first_step(pass)].start;
    const Span whole{start, std::max(start, analysis_.timeline.spans[program_.last_step(pass)].end)};
    if (program_.steps[step].op != Op::FB || !whole.ended()) return whole;
    const double middle = (whole.start + whole.end) / 2;
    return program_.passes[pass].kind == Op::F ? Span{whole.start, middle} : Span{middle, whole.end};
  }

  void write_step(Id rank, Id step) {
    const Op op = program_.steps[step].op;
    const Span span = analysis_.timeline.spans[step];
    const LayerNode node = program_.node_of(step);
    if (!span.started()) return;
    if (is_pass(op)) {
      write_pass(rank, program_.forward_of(step));
      write_pass(rank, program_.backward_of(step));
    } else if (!span.ended()) {
      slice(rank, step, describe::step(analysis_, step), "stuck",
            {span.start, analysis_.timeline.makespan + 1}, R"(,"stuck":true)");
    } else if (is_launch(op) || (is_work(op) && span.length() > 0) ||
               (op == Op::kernel && node.kind == LayerNode::other)) {
      const std::string_view category =
          op == Op::collective ? name(program_.collective_of(step).kind) : name(op);
      slice(rank, step, node.pass == none ? describe::step(analysis_, step) : to_string(node), category, span,
            node_args(step, node));
    }
  }

  std::string node_args(Id step, const LayerNode& node) const {
    if (node.pass == none) return {};
    std::string args = fmt::format(R"(,"pass":"{}")", describe::pass(program_.passes[node.pass]));
    if (node.layer != LayerNode::no_layer) args += fmt::format(R"(,"layer":{})", node.layer);
    const bool is_priced = costs_ != nullptr && program_.steps[step].op == Op::collective;
    if (const double bytes = is_priced ? costs_->bytes_of(program_, step) : 0; bytes > 0) {
      args += fmt::format(R"(,"bytes":{:.0f})", bytes);
    }
    return args;
  }

  void write_pass(Id rank, Id id) {
    if (id == none || !span_of(id).ended()) return;
    const Pass& pass = program_.passes[id];
    std::string args = fmt::format(R"(,"stage":{},"mb":{})", pass.stage, pass.mb);
    if (program_.steps[pass.step].op == Op::FB) {
      args += fmt::format(R"(,"half_of":"{}")", describe::step(analysis_, pass.step));
    }
    slice(rank, pass.step, describe::pass(pass), name(pass.kind), span_of(id), args);
  }

  void slice(Id rank, Id step, const std::string& label, std::string_view category, Span span,
             std::string_view args) {
    event(R"({{"ph":"X","name":{},"cat":"{}","pid":{},"tid":{},"ts":{},"dur":{},"args":{{"step":{}{}{}}}}})",
          json_string(label), category, pid(rank), tid(step), microseconds(span.start),
          (nanoseconds(span.end) - nanoseconds(span.start)) / 1e3, step - *program_.ranks[rank].steps.begin(),
          args, critical_[step] ? R"(,"critical":true)" : "");
  }

  void write_memory(Id rank) {
    memory_events(analysis_, rank, events_);
    int held = 0;
    for (std::size_t i = 0; i < events_.size(); ++i) {
      held += events_[i].change;
      if (i + 1 < events_.size() && events_[i + 1].time == events_[i].time) continue;
      event(R"({{"ph":"C","name":"memory","pid":{},"ts":{},"args":{{"activations":{}}}}})", pid(rank),
            microseconds(events_[i].time), held);
    }
  }

  void write_bytes(Id rank, const JobCosts& costs) {
    track_memory(analysis_, costs, rank, [&](double time, const Memory& memory) {
      std::string kinds;
      for (const auto& [kind, bytes] : memory.by_kind()) {
        kinds += fmt::format(R"({}"{}":{:.3f})", kinds.empty() ? "" : ",", kind, bytes / gib);
      }
      event(R"({{"ph":"C","name":"GiB","pid":{},"ts":{},"args":{{{}}}}})", pid(rank), microseconds(time),
            kinds);
    });
  }

  /// An arrow runs from the pass that makes a tensor to the pass that reads it. Where there is no such
  /// pass, or it never runs, that end is the launch.
  void write_arrow(Id id) {
    const Transfer& transfer = analysis_.matching.transfers[id];
    const Id node = analysis_.graph.transfer_node(id);
    if (!analysis_.timeline.spans[node].ended()) return;
    if (program_.ideal && program_.rank_of(transfer.from) == program_.rank_of(transfer.to)) return;
    const Origin sent = analysis_.flow.carried(id);
    const auto anchor = [&](Id pass, Id launch) -> std::pair<Id, double> {
      const bool usable = pass != none && span_of(pass).ended() &&
                          program_.rank_of(program_.passes[pass].step) == program_.rank_of(launch);
      const Span span = usable ? span_of(pass) : analysis_.timeline.spans[node];
      // The middle of a slice binds to it whatever its neighbours are.
      return {usable ? program_.passes[pass].step : launch, microseconds((span.start + span.end) / 2)};
    };
    const std::string label = json_string(describe::node(analysis_, node));
    const auto write_end = [&](std::string_view phase, std::pair<Id, double> end) {
      event(R"({{"ph":{},"name":{},"cat":"message","id":{},"pid":{},"tid":{},"ts":{}}})", phase, label, id,
            pid(program_.rank_of(end.first)), tid(end.first), end.second);
    };
    write_end(R"("s")", anchor(sent.kind == Origin::pass ? sent.row : none, transfer.from));
    write_end(R"("f","bp":"e")", anchor(analysis_.flow.reader(id), transfer.to));
  }

  const Analysis& analysis_;
  const Program& program_;
  Output& out_;
  const JobCosts* costs_;
  std::vector<bool> critical_;
  std::vector<MemoryEvent> events_;
  bool first_ = true;
};

}  // namespace

void write_chrome_trace(const Analysis& analysis, Output& out, const JobCosts* costs) {
  TraceWriter(analysis, out, costs).write();
}

}  // namespace pipevet
