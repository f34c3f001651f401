#include "jobs/parents.hpp"

#include <unistd.h>

#include "sys/error.hpp"

namespace gpuslot {

// PR_SET_PDEATHSIG would not do, as it fires when the thread that has forked this process ends, even if the parent
// lives on.
std::vector<ProcessId> parents_to_die_with() {
  const pid_t parent = getppid();
  if (parent == 0) throw Error("--die-with-parent cannot see the parent from this pid namespace", Exit::usage);
  std::vector<ProcessId> parents;
  for (const pid_t pid : lineage(parent)) {
    parents.push_back(identify(pid));
    if (!is_plain_fork(pid)) break;
  }
  if (getppid() != parent) throw Error("the parent of `run` has ended");
  return parents;
}

}  // namespace gpuslot
