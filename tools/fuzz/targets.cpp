#include "tools/fuzz/targets.h"

#include <array>

#include "schedules/families/catalog.h"
#include "schedules/formats/detect.h"
#include "schedules/formats/formats.h"
#include "schedules/job/megatron/adapter.h"
#include "schedules/job/readers.h"
#include "schedules/layers/layout.h"
#include "sim/cost/cost_table.h"
#include "sim/cost/gpu.h"
#include "sim/tensor/syntax/block.h"
#include "sim/verify/verify.h"
#include "traces/hangs/page.h"
#include "traces/hangs/reading/dump.h"
#include "traces/hangs/reading/watchdog.h"
#include "traces/measured/resimulation.h"

namespace pipevet::fuzz {
namespace {

const BuiltProgram& sample() {
  static const BuiltProgram schedule = build_schedule({"combined", 2, 2, 2}, Lowering::torch);
  return schedule;
}

/// Whether a program is quick to verify. A few bytes can ask for millions of passes, which is slow but no
/// fault.
bool is_small(const Program& program) {
  return std::uint64_t{program.stages} * program.microbatches * program.width < 10'000 &&
         program.ranks.size() < 256;
}

void schedule(const std::string& text) {
  const BuiltProgram read = read_schedule({text, "input"});
  if (!read.program || !is_small(*read.program)) return;
  verify(read);
  Output out;
  write_schedule(read, ExportFormat::program, out);
}

template <auto Read>
void job(const std::string& text) {
  megatron::Arguments arguments = Read(Source{text, "input"}).arguments;
  for (const char* size : {"world_size", "global_batch_size", "seq_length"}) {
    if (!arguments.names(size)) arguments.set(size, {"256"});
  }
  megatron::job_of(arguments);
}

JobFile script(const Source& source) {
  Files files;
  return read_script(source, files, {});
}

template <auto Read>
JobFile settings(const Source& source) {
  Files files;
  return read_settings(Read(source), source.file, files, {});
}

void trace(const std::string& text) {
  const measured::MeasuredIteration step(measured::one_pipeline(measured::read_trace({text, "input"})));
  const measured::Resimulation resimulation(step, {});
}

/// The text is the dump of two ranks, so that its calls have partners.
void dump(const std::string& text) {
  hangs::Texts texts;
  std::vector<hangs::Dump> dumps;
  for (const Id rank : ids(2)) dumps.push_back(hangs::read_dump({text, "input"}, rank, texts));
  Output out;
  hangs::write_page(hangs::explain_hang(hangs::join_dumps(std::move(dumps), texts)), "", out);
}

void watchdog(const std::string& text) {
  hangs::WatchdogLog log;
  if (log.read({text, "input"})) hangs::explain_hang(log.observation());
}

constexpr std::array all{
    Target{"csv", schedule},
    Target{"program", schedule},
    Target{"block", [](const std::string& text) { tensor::parse_block(text, "input"); }},
    Target{"script", job<script>},
    Target{"log", job<read_log>},
    Target{"config", job<read_config>},
    Target{"yaml", job<settings<read_yaml>>},
    Target{"toml", job<settings<read_toml>>},
    Target{"gpu", [](const std::string& text) { read_gpu({text, "input"}); }},
    Target{"trace", trace},
    Target{"dump", dump},
    Target{"watchdog", watchdog},
    Target{"assertion",
           [](const std::string& text) { verify(sample(), {{}, {parse_expression(text, false)}}); }},
    Target{"layout", [](const std::string& text) { parse_layout(text); }},
    Target{"costs", [](const std::string& text) { verify(sample(), {}, CostTable(text, 4)); }},
    Target{"bytes", [](const std::string& text) { plain_text(decode(text, "input")); }},
    Target{"format", [](const std::string& text) { format_of({text, "input"}); }},
};

}  // namespace

std::span<const Target> targets() { return all; }

}  // namespace pipevet::fuzz
