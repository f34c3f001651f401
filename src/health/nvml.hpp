// Who uses the NVIDIA GPUs. Only NVIDIA's library can tell, and it can take seconds, so the hooks never load it.
#pragma once

#include "health/use.hpp"

namespace gpuslot {

/// Asks in a child process, as the library can hang on a faulty card. Call it with no lock held.
Sightings ask_nvml(const Inventory& inventory);

}  // namespace gpuslot
