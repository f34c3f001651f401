// `acquire` for a process that is computing already.
#pragma once

#include "client/protocol.hpp"

namespace gpuslot {

/// Makes the request name the GPUs that process `pid` and its descendants already use. Throws if the request asks for
/// other GPUs.
void ask_for_gpus_in_use(const Inventory& inventory, pid_t pid, request::Ask& request);

}  // namespace gpuslot
