// Decides whether a container can be given some GPUs safely. Nothing here changes the container.
#pragma once

#include "hooks/oci.hpp"
#include "inventory/inventory.hpp"

namespace gpuslot {

/// Returns whether the container needs a fence. It does if it could otherwise reach another GPU, or if its compute
/// runtime would fail on a GPU that it cannot open. It always does under `unleased: deny`, where it could otherwise
/// reach no GPU at all.
bool needs_fence(const Inventory& inventory, const Selection& gpus, const ContainerConfig& config, bool rootful);

/// Predicts needs_fence for a request that has no GPUs yet, from the GPUs that it would get on an idle host.
bool will_need_fence(const Inventory& inventory, const Strings& requests, const ContainerConfig& config, bool rootful);

/// Throws unless the container's first process has the variables that select these GPUs. Under cooperative isolation,
/// only those variables choose the GPU.
void require_selectors(const Inventory& inventory, const Selection& gpus, const ContainerConfig& config);

}  // namespace gpuslot
