// The inventory in Slurm's words.
#pragma once

#include "hardware/host_files.hpp"
#include "inventory/inventory.hpp"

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

}  // namespace gpuslot::slurm
