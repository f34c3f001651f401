// `acquire` for a process that is computing already.
#pragma once

#include "client/protocol.hpp"

namespace gpuslot {

/// Makes the request name the GPUs that this process and that one's descendants use. Throws if it asks for others.
void ask_for_gpus_in_use(const Inventory& inventory, pid_t pid, request::Ask& request);

}  // namespace gpuslot
