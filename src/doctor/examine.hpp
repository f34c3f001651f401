#pragma once

#include "inventory/inventory.hpp"
#include "setup/host.hpp"
#include "sys/finding.hpp"

namespace gpuslot {

/// Everything that is wrong with this host for this user. Changes nothing.
Findings examine();

/// The group, the cgroup and its controllers, the service, and access for host jobs.
void examine_account(const Inventory& inventory, Findings& findings);
/// GPUs that cannot be used, and what `any` means here.
void examine_gpus(const Inventory& inventory, Findings& findings);
/// The slots that are unhealthy or missing.
void examine_slots(Findings& findings);
/// The probe and the recovery command, cleaning, and idle limits.
void examine_health(const Inventory& inventory, Findings& findings);
/// What keeps this user's virtual machines from the cards that are meant for them.
void examine_vfio(const Inventory& inventory, Findings& findings);
/// What can use a GPU with no lease.
void examine_bypasses(const Inventory& inventory, Findings& findings);
/// The same under `unleased: deny`.
void examine_guard(const Inventory& inventory, Findings& findings);
/// podman, its hook directories, and SELinux.
void examine_engine(const Inventory& inventory, Findings& findings);
/// debci's arguments, a stuck lock, and containers that have outlived their job.
void examine_jobs(Findings& findings);

/// Whether `setup` would now write another spec or inventory than those installed.
std::optional<Finding> stale_setup(const HostPlan& plan);

/// That, and specs of our kind that are broken or clash with ours.
void examine_specs(const HostPlan& plan, Findings& findings);

}  // namespace gpuslot
