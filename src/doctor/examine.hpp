#pragma once

#include "inventory/inventory.hpp"
#include "sys/finding.hpp"

namespace gpuslot {

/// Everything that is wrong with this host for this user. Changes nothing.
Findings examine();

/// The group, the cgroup and its controllers, the fence service, and access for host jobs.
void examine_account(const Inventory& inventory, Findings& findings);
/// GPUs that cannot be used, and what `any` means here.
void examine_gpus(const Inventory& inventory, Findings& findings);
/// The probe and the recovery command, and the health service.
void examine_health(const Inventory& inventory, Findings& findings);
/// What keeps this user's virtual machines from the cards that are meant for them.
void examine_vfio(const Inventory& inventory, Findings& findings);
/// What can use a GPU with no lease.
void examine_bypasses(const Inventory& inventory, Findings& findings);
/// podman, its hook directories, and SELinux.
void examine_engine(const Inventory& inventory, Findings& findings);
/// debci's arguments, a stuck lock, and containers that have outlived their job.
void examine_jobs(Findings& findings);

}  // namespace gpuslot
