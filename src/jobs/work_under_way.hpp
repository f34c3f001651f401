// `acquire` for a process that is computing already.
#pragma once

#include "policy/request.hpp"

namespace gpuslot {

/// Makes the request name the GPUs that its process and that one's descendants use. Throws if it asks for others.
void ask_for_gpus_in_use(const Inventory& inventory, LeaseRequest& request);

}  // namespace gpuslot
