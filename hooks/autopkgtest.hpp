// What the hooks can learn of the autopkgtest whose testbed a container is.
#pragma once

#include "sys/process_id.hpp"
#include "sys/text.hpp"

namespace gpuslot {

struct Testbed {
  std::vector<ProcessId> processes;  ///< the backend and autopkgtest, without which nobody would remove the container
  Variables variables;               ///< from autopkgtest's --env, which it applies last of all
};

/// Nothing unless one of autopkgtest's container backends has started this podman.
std::optional<Testbed> find_testbed(pid_t podman);

/// The values of --env in autopkgtest's arguments, in each of the spellings that argparse takes.
Variables autopkgtest_variables(const Strings& arguments);

}  // namespace gpuslot
