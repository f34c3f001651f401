#pragma once

#include <sys/types.h>

#include <vector>

#include "sys/device.hpp"
#include "sys/fd.hpp"

namespace gpuslot {

/// Makes the group if there is none.
gid_t ensure_group();
/// Only root can write anything in them.
void make_run_directories();
void make_state_directory();

/// Makes a mode 0666 copy of each of these nodes, on a tmpfs that only the group can enter. It needs a file system
/// of its own: /run is nodev, and a closed directory in /dev breaks every rootless --privileged container.
void make_twins(const std::vector<Node>& nodes, gid_t group);
void remove_twins_except(const std::vector<Node>& nodes);

}  // namespace gpuslot
