// The descriptors that a detached job keeps: those that its command line names, as `-`, /dev/stdin or /dev/fd/N.
#pragma once

#include "sys/text.hpp"

namespace gpuslot {

struct NamedDescriptor {
  int number = 0;
  /// The word that names the descriptor, if the word is only that name or an option with that name as its value, and
  /// otherwise "". A name inside a longer word, as in a script, may mean a descriptor that the job opens itself.
  std::string whole_word;

  bool operator==(const NamedDescriptor&) const = default;
};

/// Returns the descriptors that the command line names. Standard output and error are left out, as the job has its own.
std::vector<NamedDescriptor> named_descriptors(const Strings& command);

/// Returns the named descriptors that this process has inherited. Throws, with the fix, if one of them cannot reach a
/// detached job.
std::vector<int> descriptors_to_keep(const Strings& command);

/// Reopens a descriptor that reads a regular file, so that it has a position of its own. The job then takes no line
/// away from its caller's `while read` loop.
void stop_sharing_position(int descriptor);

}  // namespace gpuslot
