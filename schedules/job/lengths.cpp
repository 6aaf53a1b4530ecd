#include "schedules/job/lengths.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <queue>
#include <span>
#include <utility>

#include "schedules/base/error.h"
#include "schedules/base/text.h"
#include "schedules/formats/source.h"
#include "schedules/job/job.h"
#include "schedules/layers/kinds/kinds.h"

namespace pipevet {
namespace {

using Sequences = std::vector<Tokens>;

Tokens sum_of(std::span<const Tokens> sequences) { return std::reduce(sequences.begin(), sequences.end()); }

Tokens sequence_in(std::string line, const std::string& file, Id line_number, Id most) {
  std::ranges::replace(line, '\t', ' ');
  Tokens sequence;
  for (const std::string_view word : split(line, ' ')) {
    if (word.empty()) continue;
    const double length = parse_number<Id>(word).value_or(0);
    if (length == 0) {
      throw InvalidInput(
          "lengths are whole numbers from 1 up, with spaces between them, and not " + quote(word), file,
          {line_number});
    }
    sequence = sequence + Tokens{length, length * length};
  }
  if (sequence.total > most) {
    throw InvalidInput(fmt::format("this line is one sequence of {:.0f} tokens, and the job allows {}",
                                   sequence.total, most),
                       file, {line_number});
  }
  return sequence;
}

/// Gives each sequence in turn, the longest first, to the part that has the fewest tokens.
std::vector<Sequences> evened_out(Sequences sequences, Id parts) {
  std::ranges::stable_sort(sequences, std::greater(), &Tokens::total);
  std::vector<Sequences> dealt(parts);
  std::priority_queue<std::pair<double, Id>, std::vector<std::pair<double, Id>>, std::greater<>> emptiest;
  for (const Id part : ids(parts)) emptiest.emplace(0, part);
  for (const Tokens& sequence : sequences) {
    const auto [tokens, part] = emptiest.top();
    emptiest.pop();
    dealt[part].push_back(sequence);
    emptiest.emplace(tokens + sequence.total, part);
  }
  return dealt;
}

/// The microbatches of each replica. Megatron's sampler gives the next few sequences to each replica in turn,
/// and a trainer with a budget of tokens evens them out.
std::vector<Sequences> microbatches_of_replicas(const Job& job) {
  const Batch& batch = job.batch;
  std::vector<Sequences> replicas(job.mesh.dp);
  if (batch.token_budget == 0) {
    for (const Id turn : ids(job.microbatches() * job.mesh.dp)) {
      replicas[turn % job.mesh.dp].push_back(
          sum_of(std::span(batch.lengths).subspan(std::size_t{turn} * batch.micro, batch.micro)));
    }
    return replicas;
  }
  replicas = evened_out(batch.lengths, job.mesh.dp);
  for (Sequences& replica : replicas) {
    const std::vector<Sequences> parts = evened_out(std::exchange(replica, {}), job.microbatches());
    std::ranges::transform(parts, std::back_inserter(replica), sum_of);
  }
  return replicas;
}

/// Replicas that exchange tokens or weights in every layer go at the pace of the slowest in each microbatch.
Id replicas_in_lockstep(const Job& job) {
  if (job.gathers_layers() || job.reduces_layers()) return job.mesh.dp;
  return std::max<Id>(job.mesh.ep * job.mesh.etp / (job.mesh.tp * job.mesh.cp), 1);
}

/// The most tokens in any so many microbatches in a row.
double most_in_flight(const Sequences& microbatches, Id window) {
  double held = 0;
  double most = 0;
  for (const Id mb : ids(count(microbatches))) {
    held += microbatches[mb].total - (mb >= window ? microbatches[mb - window].total : 0);
    most = std::max(most, held);
  }
  return most;
}

/// The last rank holds one microbatch at a time, and the first up to twice pp. Each may be fullest in another
/// replica.
std::vector<Sequences> fullest_of(const std::vector<Sequences>& replicas, Id pp) {
  std::vector<Id> chosen;
  for (const Id window : ids(1, (2 * pp) + 1)) {
    const Id replica = std::ranges::max(ids(count(replicas)), {},
                                        [&](Id own) { return most_in_flight(replicas[own], window); });
    if (std::ranges::count(chosen, replica) == 0) chosen.push_back(replica);
  }
  const auto fullest = std::views::transform(chosen, [&](Id replica) { return replicas[replica]; });
  return {fullest.begin(), fullest.end()};
}

}  // namespace

Id Tokens::usual_length() const { return total == 0 ? 1 : static_cast<Id>(std::lround(squares / total)); }

std::string full_length_assumption(const Job& job) {
  return fmt::format("every sequence has {} tokens, the most that the job allows", job.batch.seq);
}

std::string shorter_sequences(const Job& job) {
  return fmt::format("sequences of fewer than {} tokens", job.batch.seq);
}

void set_lengths(Job& job, const Source& source) {
  const std::string text = plain_text(source);
  Sequences sequences;
  Id line_number = 0;
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view line = take_line(rest);
    const Tokens sequence =
        sequence_in(std::string(line.substr(0, line.find('#'))), source.file, ++line_number, job.batch.seq);
    if (sequence.total > 0) sequences.push_back(sequence);
  }
  if (sequences.size() < job.batch.global) {
    throw InvalidInput(fmt::format("a step has {}, and this file has a line for only {}",
                                   plural(job.batch.global, "sequence"), sequences.size()),
                       source.file);
  }
  sequences.resize(job.batch.global);
  job.batch.lengths = std::move(sequences);
  std::erase(job.assumed, full_length_assumption(job));
  std::erase(job.memory_savers, shorter_sequences(job));
  const Tokens all = job.step_tokens();
  job.assumed.push_back(fmt::format("the first {} of {} are a step, with {:.0f} tokens in all",
                                    plural(job.batch.global, "sequence"), source.file, all.total));
}

UnevenMicrobatches deal_microbatches(const Job& job) {
  const std::vector<Sequences> replicas = microbatches_of_replicas(job);
  const double shortest = kinds::flops_per_token(job.shape, 1);
  const double slope = (kinds::flops_per_token(job.shape, job.batch.seq) - shortest) / job.batch.seq;
  const auto flops = [&](const Tokens& tokens) {
    return (shortest * tokens.total) + (slope * tokens.squares);
  };

  std::vector<Sequences> groups;
  for (const Id replica : ids(count(replicas))) {
    if (replica % replicas_in_lockstep(job) == 0) groups.push_back(replicas[replica]);
    std::ranges::transform(
        groups.back(), replicas[replica], groups.back().begin(),
        [&](const Tokens& a, const Tokens& b) { return std::ranges::max(a, b, {}, flops); });
  }
  return {std::ranges::max(groups, {}, [&](const Sequences& group) { return flops(sum_of(group)); }),
          fullest_of(replicas, job.pp)};
}

Job with_microbatch(const Job& job, const Tokens& microbatch) {
  Job alike = job;
  alike.batch.lengths = Sequences();
  alike.batch.seq = microbatch.usual_length();
  alike.batch.token_budget = std::max(microbatch.total, 1.0);
  alike.batch.global = none;  // No batch is so small that it cuts the microbatch short.
  return alike;
}

}  // namespace pipevet
