// What only the command does with Slurm: `export`, `sync` and `doctor`.
#pragma once

#include "hardware/host_files.hpp"
#include "inventory/inventory.hpp"
#include "schedulers/sync.hpp"

namespace gpuslot::slurm {

struct Export {
  Strings gres;    ///< the lines for gres.conf
  Strings slurm;   ///< the lines for slurm.conf
  Strings cgroup;  ///< the lines for cgroup.conf
  Strings warnings;
};

/// Describes the inventory in the lines of Slurm's files. The lines for gres.conf name `node` only if `shared` says
/// that other nodes share that file.
Export export_inventory(const Inventory& inventory, const HostFiles& host, const std::string& node, bool shared);

/// Returns a GPU's Type in gres.conf.
std::string type_of(const Gpu& gpu);
/// Returns a GPU's Cores in gres.conf, or "" if sysfs does not say.
std::string cores_of(const Gpu& gpu, const HostFiles& host);

/// Drains the whole node while any of its GPUs is not free for Slurm, since Slurm cannot be kept off one GPU. Gives the
/// node back afterwards. Returns whether the call changed anything.
bool sync_node(const HostStatus& host, const std::string& node, const SyncReport& report);

/// Checks that Slurm, if it hands out GPUs on this host, has the right GPUs and keeps each job to its own.
void examine(const Inventory& inventory, Findings& findings);

}  // namespace gpuslot::slurm
