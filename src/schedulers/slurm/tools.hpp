// What only the command does with Slurm: `export`, `sync` and `doctor`.
#pragma once

#include "hardware/host_files.hpp"
#include "inventory/inventory.hpp"
#include "schedulers/sync.hpp"

namespace gpuslot::slurm {

struct Export {
  Strings gres;  ///< the lines of each file
  Strings slurm;
  Strings cgroup;
  Strings warnings;
};

/// `node` goes into gres.conf only if that is to be shared with other nodes.
Export export_inventory(const Inventory& inventory, const HostFiles& host, const std::string& node, bool shared);

/// A GPU's Type in gres.conf.
std::string type_of(const Gpu& gpu);
/// Its Cores; "" where sysfs does not say.
std::string cores_of(const Gpu& gpu, const HostFiles& host);

/// Slurm cannot be kept off one GPU, so this drains the whole node while any of its GPUs is not free for it.
/// Returns whether it changed anything.
bool sync_node(const HostStatus& host, const std::string& node, const SyncReport& report);

/// Whether Slurm, if it hands out GPUs here, has the right ones and keeps jobs to theirs.
void examine(const Inventory& inventory, Findings& findings);

}  // namespace gpuslot::slurm
