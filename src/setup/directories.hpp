#pragma once

#include <sys/types.h>

#include <vector>

#include "sys/device.hpp"
#include "sys/fd.hpp"

namespace gpuslot {

/// Returns the id of the group gpuslot, and makes the group first if it does not exist.
gid_t ensure_group();
/// Makes /run/gpuslot, with its directories and fixed files. Only root can write any of them.
void make_run_directories();
/// Makes /var/lib/gpuslot, with the log and the ledger. Only root can write any of them.
void make_state_directory();

/// Makes a twin (a copy with mode 0666) of each node, on a tmpfs that only `group` can enter. The twins need a file
/// system of their own: /run is mounted nodev, and a closed directory in /dev breaks every rootless --privileged
/// container.
void make_twins(const std::vector<Node>& nodes, gid_t group);
void remove_twins_except(const std::vector<Node>& nodes);

}  // namespace gpuslot
