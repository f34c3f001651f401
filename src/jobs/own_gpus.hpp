// What `env` and `export ctest` tell a process of its job's GPUs.
#pragma once

#include "inventory/access.hpp"
#include "jobs/job.hpp"

namespace gpuslot {

/// A GPU as a program in this job must ask for it.
struct NumberedGpu {
  std::string type;       ///< the GPU's architecture, or else its vendor
  std::size_t index = 0;  ///< the index among the vendor's GPUs that the job's variables show
};

struct OwnGpus : JobGpus {
  std::vector<NumberedGpu> numbered;
  std::vector<Gpu> gpus;
  std::optional<MachineSize> machine;  ///< set if the GPUs are bound to vfio-pci
};

/// Returns the GPUs that this process has from its job or its scheduler. Throws if there are none.
OwnGpus own_gpus();

}  // namespace gpuslot
