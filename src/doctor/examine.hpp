#pragma once

#include "inventory/inventory.hpp"
#include "setup/host.hpp"
#include "sys/finding.hpp"

namespace gpuslot {

/// Returns everything that is wrong with this host for the current user. Changes nothing.
Findings examine();

/// Checks the user's group, their cgroup and its controllers, the service, and their access to the nodes for jobs
/// outside containers.
void examine_account(const Inventory& inventory, Findings& findings);
/// Reports the GPUs that cannot be used, and anything surprising in what `any` means on this host.
void examine_gpus(const Inventory& inventory, Findings& findings);
/// Reports the slots that are unhealthy or missing.
void examine_slots(Findings& findings);
/// Checks the probe, the recovery command, cleaning and idle limits.
void examine_health(const Inventory& inventory, Findings& findings);
/// Reports what keeps the user's virtual machines from the cards that are meant for them.
void examine_vfio(const Inventory& inventory, Findings& findings);
/// Reports the ways in which a GPU can be used with no lease, on a host that has no guard.
void examine_bypasses(const Inventory& inventory, Findings& findings);
/// Checks the guard of `unleased: deny`, and reports what can still use a GPU with no lease.
void examine_guard(const Inventory& inventory, Findings& findings);
/// Checks podman, its hook directories, and SELinux.
void examine_engine(const Inventory& inventory, Findings& findings);
/// Checks debci's arguments, and reports leases that cannot be read and containers that have outlived their job.
void examine_jobs(Findings& findings);

/// Returns a finding if `setup` would now write a spec or an inventory that differs from the installed one.
std::optional<Finding> stale_setup(const HostPlan& plan);

/// Reports the finding of stale_setup, and other CDI specs of gpuslot's kind that are broken or clash with its own.
void examine_specs(const HostPlan& plan, Findings& findings);

}  // namespace gpuslot
