// The processes that `run --die-with-parent` watches.
#pragma once

#include "sys/process.hpp"

namespace gpuslot {

/// Returns this process's parent and, if the parent is a subshell, the shells that it was forked from. gitlab-runner
/// runs its scripts in a subshell, which lives on when the shell is killed.
std::vector<ProcessId> parents_to_die_with();

}  // namespace gpuslot
