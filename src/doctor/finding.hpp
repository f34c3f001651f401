#pragma once

#include <string>
#include <vector>

#include "inventory/inventory.hpp"

namespace gpuslot {

struct Finding {
  std::string what;
  std::string fix;     ///< a command
  bool blocks = true;  ///< false for a note: containers get their GPUs all the same
};
using Findings = std::vector<Finding>;

/// Everything that is wrong with this host for this user. Changes nothing.
Findings examine();

/// The group, the cgroup and its controllers, the fence service, and access for host jobs.
void examine_account(const Inventory& inventory, Findings& findings);
/// podman, its hook folders, and SELinux.
void examine_engine(const Inventory& inventory, Findings& findings);
/// Whether Slurm, if it hands out GPUs here, has the right ones and keeps jobs to theirs.
void examine_slurm(const Inventory& inventory, Findings& findings);
/// debci's arguments, and containers that have outlived their job.
void examine_jobs(Findings& findings);

}  // namespace gpuslot
