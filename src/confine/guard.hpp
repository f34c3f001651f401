// The guard of `unleased: deny`: one device program on the root cgroup. It refuses the slots' nodes to every process
// that has no admitted cgroup among its ancestors. Changing the guard or reading its map needs root.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "sys/device.hpp"
#include "sys/fd.hpp"

namespace gpuslot {

/// Throws, with the reason, if the kernel cannot have a guard. Changes nothing.
void require_guard_support();

/// Makes the guard's map, so that cgroups can be admitted. Admit the cgroups that hold leases before raise_guard, or
/// the guard would refuse them.
void prepare_guard();
/// Attaches the guard, or replaces the earlier guard with no gap. The guard lasts until the next boot.
void raise_guard(const std::vector<DeviceNumber>& refused);
void lift_guard();
bool is_guard_raised();

/// Has the guard admit a cgroup. The entry may outlive the cgroup, since a cgroup's id is never used again. Does
/// nothing if no guard is prepared.
void admit_cgroup(const Fd& cgroup);
void admit_cgroup_id(std::uint64_t id, bool admitted = true);
/// Returns whether the guard admits this cgroup, or one above it.
bool is_admitted(const std::string& cgroup);

/// Moves the calling process into an admitted child of its cgroup, if the process is root's and the guard refuses it.
void pass_guard();

}  // namespace gpuslot
