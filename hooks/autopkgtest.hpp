// What the hooks can learn about the autopkgtest run that uses a container as its testbed.
#pragma once

#include "sys/process_id.hpp"
#include "sys/text.hpp"

namespace gpuslot {

struct Testbed {
  std::vector<ProcessId> processes;  ///< the backend and autopkgtest, without which nobody would remove the container
  Variables variables;               ///< the values of --env, which autopkgtest applies last of all
};

/// Describes the testbed that this podman is starting. Returns nullopt unless one of autopkgtest's container backends
/// has started the podman.
std::optional<Testbed> find_testbed(pid_t podman);

/// Returns the variables that --env sets in autopkgtest's arguments, in each of the spellings that argparse takes.
Variables autopkgtest_variables(const Strings& arguments);

}  // namespace gpuslot
