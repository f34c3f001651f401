// The guard of `unleased: deny`: one device program on the root cgroup. It refuses the slots' nodes to every process
// that has no admitted cgroup among its ancestors. All of this is for root.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "sys/device.hpp"
#include "sys/fd.hpp"

namespace gpuslot {

/// Throws, with the reason, where the kernel cannot have a guard. It changes nothing.
void require_guard_support();

/// From now on, cgroups can be admitted. That must come before the guard, or it would refuse those that hold leases.
void prepare_guard();
/// Attaches it, or puts it in the place of the earlier one with no gap. It lasts until the boot.
void raise_guard(const std::vector<DeviceNumber>& refused);
void lift_guard();
bool is_guard_raised();

/// A cgroup's id is never used again. It does nothing where no guard is prepared.
void admit_cgroup(const Fd& cgroup);
void admit_cgroup_id(std::uint64_t id, bool admitted = true);
/// Whether this cgroup, or one above it, is admitted.
bool is_admitted(const std::string& cgroup);

/// If the guard refuses this process and it is root's, moves it into an admitted child of its cgroup.
void pass_guard();

}  // namespace gpuslot
