// A buffer is read after it is filled, and is written or freed after its last use.

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "schedules/base/text.h"
#include "schedules/ir/accesses.h"
#include "schedules/ir/order.h"
#include "sim/describe.h"
#include "sim/verify/hook_order.h"
#include "sim/verify/rules.h"

namespace pipevet {
namespace {

class BufferCheck {
 public:
  BufferCheck(const RankView& view, Findings& findings)
      : view_(view),
        program_(view.analysis.program),
        findings_(findings),
        hooks_(view),
        first_(*program_.ranks[view.rank].buffers.begin()),
        states_(program_.ranks[view.rank].buffers.size()) {
    reads_.reserve(states_.size());
  }

  void run() {
    for (const Id step : view_.steps()) {
      if (program_.steps[step].op == Op::free) free(step, program_.steps[step].arg);
      if (is_pass(program_.steps[step].op)) hooks_.enter(step);
      for_each_access(
          program_, step, [&](Id buffer, Id part) { read(step, buffer, part); },
          [&](Id buffer, Id) { write(step, buffer); });
    }
    check_all_awaited();
  }

 private:
  struct State {
    Id writer = none;
    Id last_read = none;  ///< Row of `reads_`: the head of the list of reads since that write.
    Id freed = none;
  };
  struct Read {
    Id step;
    Id previous;
  };

  State& state(Id buffer) { return states_[buffer - first_]; }

  void read(Id step, Id buffer, Id part) {
    State& s = state(buffer);
    if (s.freed != none) return report_freed(step, buffer, "reads");
    if (s.writer == none && !program_.is_input(buffer)) report_unwritten(step, buffer);
    if (s.writer != none) check_filled(s.writer, step, buffer, part);
    reads_.push_back({step, s.last_read});
    s.last_read = count(reads_) - 1;
  }

  void check_filled(Id writer, Id step, Id buffer, Id part) {
    const bool follows = view_.order.ends_before(writer, step);
    const Hook hook = follows ? hooks_.undoing(writer, step, buffer, part) : Hook::no;
    if (follows && hook == Hook::no) return;
    findings_.error(Rule::missing_wait, program_, step, [&](Finding& f) {
      f.message = fmt::format("{} reads {} while {} may still be filling it", name(step), name_of(buffer),
                              cite(writer));
      f.hint = remedy(writer, step);
      if (hook == Hook::no) return;
      if (!is_pass(program_.steps[step].op)) {
        f.details = {"The post_forward hook runs inside its step, before the backward has ended."};
        f.hint = "move this step to the post_backward hook";
        return;
      }
      f.details = {
          hook == Hook::pre_backward
              ? "Only the pre_backward hook orders the two, and it runs after the forward has begun."
              : "Only a post_forward hook orders the two, and it holds the communication stream alone."};
      f.hint += ", outside any hook";
    });
  }

  void write(Id step, Id buffer) {
    if (const Id user = unfinished_user(step, buffer); user != none) {
      findings_.error(Rule::race, program_, step, [&](Finding& f) {
        if (user == step) {
          f.message =
              fmt::format("two parts of {} use {} at once, and one writes it", name(step), name_of(buffer));
          f.hint = "give each part a buffer of its own";
          return;
        }
        f.message = fmt::format("{} writes {} while {} may still be {} it", name(step), name_of(buffer),
                                cite(user), user == state(buffer).writer ? "writing" : "reading");
        f.hint = remedy(user, step);
      });
    }
    state(buffer) = {.writer = step};
  }

  void free(Id step, Id buffer) {
    const State s = state(buffer);
    if (s.freed != none) return report_freed(step, buffer, "frees");
    const bool guarded = program_.steps[step].guarded || program_.releases.protects_sends();
    if (const Id user = unfinished_user(step, buffer, guarded); user != none) {
      findings_.error(Rule::use_after_free, program_, step, [&](Finding& f) {
        f.message = fmt::format("rank {} frees {} while {} may still be using it", view_.rank,
                                name_of(buffer), cite(user));
        f.details = {"Later work may get the same memory and overwrite it, with no error."};
        f.hint = remedy(user, step);
      });
    } else if (const Id send = guarded ? unfinished_user(step, buffer) : none; send != none) {
      if (!std::exchange(warned_of_send_, true)) warn_of_send(step, buffer, send);
    } else if (s.writer == none && s.last_read == none && !program_.is_input(buffer)) {
      findings_.warning(Rule::use_after_free, program_, step, [&](Finding& f) {
        f.message = fmt::format("rank {} frees {}, which nothing has written", view_.rank, name_of(buffer));
      });
    }
    state(buffer) = {.freed = step};
  }

  /// A step that used the buffer's contents and is not sure to have ended, or `none`.
  /// Each read is looked at once, because a write or a free forgets it.
  Id unfinished_user(Id step, Id buffer, bool spare_sends = false) {
    const State& s = state(buffer);
    // A step may work in place. Only the ops of a batch run side by side.
    const bool in_place = program_.steps[step].op != Op::p2p;
    for (Id row = s.last_read; row != none; row = reads_[row].previous) {
      const Id reader = reads_[row].step;
      if (spare_sends && program_.steps[reader].op == Op::p2p) continue;
      if (reader == step ? !in_place : !view_.order.ends_before(reader, step)) return reader;
    }
    if (s.writer == none || view_.order.ends_before(s.writer, step)) return none;
    const bool reported = s.last_read != none && reads_[s.last_read].step == step;  // As a missing wait.
    const bool listed_twice = s.writer == step && program_.steps[step].op == Op::kernel;
    return reported || listed_twice ? none : s.writer;
  }

  /// Only a wait of its own, or a sync, counts: the order of a queue is NCCL's and not every backend's.
  void check_all_awaited() {
    const Id first_step = *view_.steps().begin();
    std::vector<bool> awaited(view_.steps().size());
    Id first = none;
    Id number = 0;
    for (const Id id : std::views::reverse(view_.steps())) {
      const Step& step = program_.steps[id];
      if (step.op == Op::sync) break;
      if (step.op == Op::wait) awaited[step.arg - first_step] = true;
      if (!is_launch(step.op) || awaited[id - first_step]) continue;
      first = id;
      ++number;
    }
    if (number == 0) return;
    findings_.warning(Rule::missing_wait, program_, first, [&](Finding& f) {
      f.message = fmt::format("rank {} never waits for {}", view_.rank, name(first));
      if (number > 1) f.message += fmt::format(", nor for {}", plural(number - 1, "later launch"));
      f.hint = "this is legal, as long as its buffer is left alone until it ends";
    });
  }

  void warn_of_send(Id step, Id buffer, Id send) {
    findings_.warning(Rule::use_after_free, program_, step, [&](Finding& f) {
      f.message = fmt::format("rank {} frees {} on stream {}, which has not waited for {}", view_.rank,
                              name_of(buffer), program_.streams[program_.steps[step].stream], cite(send));
      f.details = {
          fmt::format("That is safe only where the allocator is told of sends (recordStream), as on {}.",
                      torch_releases_where(&TorchRelease::protects_sends))};
      f.hint = program_.steps[step].guarded ? "end the stage with an MoE layer, set "
                                              "deallocate_pipeline_outputs=false, or wait for the send on "
                                              "that stream"
                                            : remedy(send, step);
    });
  }

  void report_freed(Id step, Id buffer, std::string_view verb) {
    findings_.error(Rule::use_after_free, program_, step, [&](Finding& f) {
      const std::string subject = verb == "frees" ? fmt::format("rank {}", view_.rank) : name(step);
      f.message = fmt::format("{} {} {} after its free ({})", subject, verb, name_of(buffer),
                              describe::where(program_, state(buffer).freed));
      f.hint = "free it once, after its last use";
    });
  }

  void report_unwritten(Id step, Id buffer) {
    findings_.error(Rule::wrong_tensor, program_, step, [&](Finding& f) {
      f.message = fmt::format("{} reads {} before anything on rank {} has written it", name(step),
                              name_of(buffer), view_.rank);
      f.hint = "fill it first, or list it under `inputs` if it holds a value from the start";
      if (!program_.from_cells) return;
      const Action mover = Action::of(program_.buffer_uses[buffer]);
      const Pass maker{mover.kind == Action::SEND_F ? Op::F : Op::B, mover.stage, mover.mb};
      const std::string filler = mover.is_receive() ? to_string(mover) : describe::pass(maker);
      f.message = fmt::format("{} has no {} before it, so it reads a buffer that nothing has written",
                              name(step), filler);
      f.hint = fmt::format("put {} before {}", filler, name(step));
    });
  }

  std::string remedy(Id earlier, Id later) const {
    const std::string& stream = program_.streams[program_.steps[later].stream];
    const std::string on = program_.streams.size() > 1 ? " on stream " + stream : "";
    if (is_launch(program_.steps[earlier].op)) {
      return fmt::format("wait for {}{} before {}", name(earlier), on, name(later));
    }
    if (stream == "host") {
      return fmt::format("record an event after {}, and synchronize it before {}", name(earlier),
                         name(later));
    }
    return fmt::format("record an event after {}, and wait for it{} before {}", name(earlier), on,
                       name(later));
  }

  std::string name(Id step) const { return describe::step(view_.analysis, step); }
  std::string cite(Id step) const { return describe::cite(view_.analysis, step); }
  std::string name_of(Id buffer) const { return describe::buffer(program_, buffer); }

  const RankView& view_;
  const Program& program_;
  Findings& findings_;
  HookOrder hooks_;
  Id first_;
  std::vector<State> states_;
  std::vector<Read> reads_;

  bool warned_of_send_ = false;
};

}  // namespace

void check_buffers(const RankView& view, Findings& findings) { BufferCheck(view, findings).run(); }

}  // namespace pipevet
