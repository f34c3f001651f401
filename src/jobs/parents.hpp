// For `run --die-with-parent`.
#pragma once

#include "sys/process.hpp"

namespace gpuslot {

/// Our parent; and if that is a subshell, the shells that it was forked from. gitlab-runner has its scripts run in a
/// subshell, which lives on when the shell is killed.
std::vector<ProcessId> parents_to_die_with();

}  // namespace gpuslot
