#pragma once

#include <string>
#include <vector>

#include "schedules/base/table.h"

/// Sequences of unequal lengths, and the microbatches that they make.
namespace pipevet {

struct Job;
struct Source;

/// Some documents, as far as their cost goes. A token attends only to its own document.
struct Tokens {
  double total = 0;    ///< The sum of their lengths.
  double squares = 0;  ///< The sum of the squares of their lengths, which attention's time follows.

  Tokens operator+(const Tokens& other) const { return {total + other.total, squares + other.squares}; }
  /// The length of equal documents that would have as many tokens and as much attention.
  Id usual_length() const;
};

/// What Job::assumed says of sequences that may be shorter than the limit, until their lengths are set.
std::string full_length_assumption(const Job& job);
/// What Job::memory_savers says of them.
std::string shorter_sequences(const Job& job);

/// Gives a job the lengths of its sequences, from a file with a line for each that lists the documents in it.
/// Of a longer file, the first step's are kept. Throws InvalidInput.
void set_lengths(Job& job, const Source& source);

/// The microbatches of the data-parallel replicas that decide a step's time and memory.
struct UnevenMicrobatches {
  std::vector<Tokens> slowest;  ///< Those of the replica that ends last.
  /// Those of each replica in which some pipeline rank may hold the most tokens at once.
  std::vector<std::vector<Tokens>> fullest;
};

/// Deals a job's `lengths` to its replicas and microbatches. The job must have no refusals.
UnevenMicrobatches deal_microbatches(const Job& job);

/// The job as it would be if all its microbatches were like this one.
Job with_microbatch(const Job& job, const Tokens& microbatch);

}  // namespace pipevet
