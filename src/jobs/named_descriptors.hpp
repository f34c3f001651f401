// The descriptors that a detached job keeps: those that its command line names, as `-`, /dev/stdin or /dev/fd/N.
#pragma once

#include "sys/text.hpp"

namespace gpuslot {

struct NamedDescriptor {
  int number = 0;
  /// The word, if it is nothing but that name or an option with it. A name inside a longer word, as in a script, may
  /// mean a descriptor that the job opens itself.
  std::string whole_word;

  bool operator==(const NamedDescriptor&) const = default;
};

/// Standard output and error are left out, as the job has its own.
std::vector<NamedDescriptor> named_descriptors(const Strings& command);

/// Those of them that this process has inherited. Throws, with the fix, for one that cannot reach a detached job.
std::vector<int> descriptors_to_keep(const Strings& command);

/// If the descriptor reads a file, it gets a position of its own. The job then takes no line from a `while read` loop.
void stop_sharing_position(int descriptor);

}  // namespace gpuslot
