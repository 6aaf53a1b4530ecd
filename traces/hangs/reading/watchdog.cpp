// The lines, behind whatever a launcher puts before them:
//   [rank2]:[E...] [Rank 0] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=37, OpType=...
//   [rank2]:[E...] [PG ID 3 PG GUID 6(tp) Rank 0]  failure detected by watchdog at work sequence id: 37 ...
// `rank2` is global, and `Rank 0` is within the group.

#include "traces/hangs/reading/watchdog.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "schedules/base/limits.h"
#include "schedules/base/text.h"
#include "traces/hangs/reading/texts.h"

namespace pipevet::hangs {
namespace {

constexpr std::string_view timeout_mark = "Watchdog caught collective operation timeout: ";
constexpr std::string_view trace_mark = "Stack trace of the failed collective:";
constexpr std::string_view rank_mark = "[rank";
/// How releases, from the newest, introduce the number of the call in the line that names its group.
constexpr std::array<std::string_view, 3> failure_marks{
    "at work sequence id: ", "by watchdog at work: ", "Timeout at NCCL work: "};

constexpr auto symptoms = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"Could not acquire GIL", "its watchdog could not get Python's lock, so some thread holds it"},
    {"watchdog got stuck for", "its watchdog got stuck, as it does when a CUDA call blocks"},
    {"dump signal from another rank", "it was alive when another rank asked for dumps"},
    {"Received a dump signal", "it was alive when another rank asked for dumps"},
});

bool has(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

/// The text that follows a mark, or none.
std::string_view after(std::string_view text, std::string_view mark) {
  const std::size_t found = text.find(mark);
  return found == std::string_view::npos ? "" : text.substr(found + mark.size());
}

template <class Number>
std::optional<Number> number_after(std::string_view text, std::string_view mark) {
  const std::string_view rest = after(text, mark);
  return parse_number<Number>(rest.substr(0, rest.find_first_not_of("0123456789")));
}

std::string_view up_to(std::string_view text, std::string_view ends) {
  return text.substr(0, text.find_first_of(ends));
}

}  // namespace

bool WatchdogLog::read(const Source& source) {
  if (!has(source.text, "NCCL")) return false;
  const std::size_t known = messages_;
  const std::string plain = plain_text(source);
  // A dying process repeats its message without the rank, and releases before 2.2 never print it.
  const bool names_ranks = number_after<Id>(plain, rank_mark).has_value();
  for (std::string_view text = plain; !text.empty();) {
    std::string_view line = take_line(text);
    folds_lines_ |= has(line, "x across cluster]") && has(line, "NCCL");
    if (traced_rank_ != none && has(line, "#") && has(line, " from ")) {
      const std::string_view place = after(line, " from ");
      const std::size_t colon = place.rfind(':');
      std::string& site = ranks_[traced_rank_].site;
      if (site.empty())
        site = site_of(place.substr(0, colon), parse_number<Id>(trim(place.substr(colon + 1))).value_or(0));
      continue;
    }
    traced_rank_ = none;
    if (!names_ranks) read_message(std::nullopt, line, source.file);
    // Ranks that write at once can share a line.
    while (names_ranks && has(line, rank_mark)) {
      const std::optional<Id> rank = number_after<Id>(line, rank_mark);
      line = after(line, rank_mark);
      if (rank) read_message(rank, line.substr(0, line.find(rank_mark)), source.file);
    }
  }
  return messages_ > known;
}

void WatchdogLog::read_message(std::optional<Id> rank, std::string_view text, const std::string& file) {
  if (rank && *rank < limits::ranks.most && has(text, "]: Traceback (most recent call last)")) {
    ranks_[*rank].symptoms.insert("it raised an exception");
  }
  if (!has(text, "NCCL")) return;
  const auto mentions = [&](std::string_view mark) { return has(text, mark); };
  const auto* symptom =
      std::ranges::find_if(symptoms, mentions, &std::pair<std::string_view, std::string_view>::first);
  const bool names_group = std::ranges::any_of(failure_marks, mentions);
  const std::optional<Id> index = number_after<Id>(text, "Rank ");
  if (!rank) rank = index;
  const bool is_known =
      mentions(timeout_mark) || mentions(trace_mark) || names_group || symptom != symptoms.end();
  if (!rank || !is_known) return;

  limits::ranks.check(std::uint64_t{*rank} + 1, file);
  ++messages_;
  Rank& own = ranks_[*rank];
  if (mentions(timeout_mark)) read_timeout(own, index.value_or(*rank), after(text, timeout_mark));
  if (names_group || mentions(timeout_mark)) name_group(own, text);
  if (mentions(trace_mark)) traced_rank_ = *rank;
  if (symptom != symptoms.end()) own.symptoms.insert(symptom->second);
  limits::timeouts.check(own.timeouts.size(), file);
}

void WatchdogLog::read_timeout(Rank& rank, Id index, std::string_view work) {
  const std::optional<Id> sequence = number_after<Id>(work, "SeqNum=");
  // A line that was wrapped or cut may end in the middle of a field.
  const auto size_after = [&](std::string_view mark) {
    return has(after(work, mark), ",") ? number_after<std::int64_t>(work, mark).value_or(unknown_size)
                                       : unknown_size;
  };
  if (!sequence || !has(after(work, "OpType="), ",")) return;
  Timeout timeout{.operation = std::string(up_to(after(work, "OpType="), ",")),
                  .index = index,
                  .sequence = *sequence,
                  .in = size_after("NumelIn="),
                  .out = size_after("NumelOut=")};
  for (char& c : timeout.operation) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  const bool is_repeated = std::ranges::any_of(rank.timeouts, [&](const Timeout& other) {
    return other.sequence == timeout.sequence && other.operation == timeout.operation;
  });
  if (!is_repeated) rank.timeouts.push_back(std::move(timeout));
}

/// The prefix is `[PG ID 3 PG GUID 6(tp) Rank 0]`, or in older releases `[PG 6 (tp) Rank 0]` or `[PG 6 Rank
/// 0]`.
void WatchdogLog::name_group(Rank& rank, std::string_view text) {
  std::optional<Id> sequence = number_after<Id>(text, "SeqNum=");
  for (const std::string_view mark : failure_marks) {
    if (!sequence) sequence = number_after<Id>(text, mark);
  }
  std::string_view prefix = after(text, has(text, "PG GUID ") ? "PG GUID " : "[PG ");
  prefix = prefix.substr(0, prefix.find("Rank "));
  const auto timeout = std::ranges::find(std::views::reverse(rank.timeouts), sequence, &Timeout::sequence);
  if (timeout == rank.timeouts.rend() || !timeout->group.empty()) return;
  timeout->group = up_to(prefix, "( ");
  timeout->description = after(prefix.substr(0, prefix.rfind(')')), "(");
}

/// A coalesced launch may be a batch of messages, unless its sizes are those of a gather or a scatter.
Kind WatchdogLog::Timeout::kind() const {
  const bool is_resized = in > 0 && out > 0 && in != out;
  if (operation == "send" || (operation == "coalesced" && !is_resized)) return Kind::send;
  return operation == "recv" ? Kind::receive : Kind::collective;
}

Observation WatchdogLog::observation() const {
  Observation observation{.folds_lines = folds_lines_};
  Texts texts;
  std::map<std::pair<std::string, Id>, Id> groups;
  if (!ranks_.empty()) observation.ranks.resize(ranks_.rbegin()->first + 1);
  for (const auto& [rank, own] : ranks_) {
    Window& window = observation.ranks[rank];
    window.coverage = Coverage::timeouts;
    for (const Timeout& timeout : own.timeouts) {
      // Where no line names the group, ranks whose index is their global rank are taken to share one.
      const Id owner = timeout.group.empty() && timeout.index != rank ? rank : none;
      const auto [group, is_new] = groups.try_emplace({timeout.group, owner}, count(observation.groups));
      if (is_new)
        observation.groups.push_back(
            {.name = timeout.group, .description = timeout.description, .is_listed = false});
      // A later timeout in one group is of a later attempt of the job.
      if (std::erase_if(window.calls,
                        [row = group->second](const Call& call) { return call.group == row; }) == 0) {
        observation.groups[group->second].members.push_back(rank);
      }
      const Kind kind = timeout.kind();
      if (kind == Kind::collective) window.collectives[group->second] = timeout.sequence;
      window.calls.push_back({.in = timeout.in,
                              .out = timeout.out,
                              .group = group->second,
                              .sequence = timeout.sequence,
                              .name = texts.row_of(timeout.operation),
                              .site = own.timeouts.size() == 1 ? texts.row_of(own.site) : 0,
                              .kind = kind,
                              .state = State::scheduled});
    }
  }
  observation.texts = texts.all();
  add_to(observation);
  return observation;
}

void WatchdogLog::add_to(Observation& observation) const {
  for (const auto& [rank, own] : ranks_) {
    observation.timed_out |= !own.timeouts.empty();
    if (rank < observation.ranks.size())
      observation.ranks[rank].symptoms = {own.symptoms.begin(), own.symptoms.end()};
  }
}

}  // namespace pipevet::hangs
