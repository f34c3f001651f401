// A holder's processes, found through /proc and held by pidfds.
#pragma once

#include "sys/process.hpp"

namespace gpuslot {

/// The pidfd keeps naming it, even if its pid is used again.
struct Process {
  pid_t pid = 0;
  Fd pidfd;

  [[nodiscard]] bool has_ended() const;
  void signal(int number) const;
};

/// Whether a container's processes count as part of what started it.
enum class Containers { included, left_out };

/// Adds the live descendants of those in the list, but for podman's own helpers, which other containers may depend on.
void add_descendants(std::vector<Process>& processes, Containers containers);

/// Those of one process, without it.
std::vector<Process> descendants_of(const ProcessId& process, Containers containers);

/// Whether it has one of these nodes open or mapped. False where we may not look, as for ssh-agent.
bool has_open(pid_t pid, const Strings& nodes);

/// Whether the user could signal it: it is theirs, or in a user namespace of theirs.
bool belongs_to(const Process& process, uid_t user);

}  // namespace gpuslot
