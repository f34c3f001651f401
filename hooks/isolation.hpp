// Whether a container can be given some GPUs safely. Decisions only.
#pragma once

#include "hooks/oci.hpp"
#include "inventory/inventory.hpp"

namespace gpuslot {

/// Whether, with no fence, the container could reach another GPU, or its runtime would fail on one that it cannot open.
/// Under `unleased: deny` it could reach none at all.
bool needs_fence(const Inventory& inventory, const Selection& gpus, const ContainerConfig& config, bool rootful);

/// As needs_fence, for a request that has no GPUs yet.
bool will_need_fence(const Inventory& inventory, const Strings& requests, const ContainerConfig& config, bool rootful);

/// In a cooperative container only the variables choose the GPU. Throws unless its first process has the right ones.
void require_selectors(const Inventory& inventory, const Selection& gpus, const ContainerConfig& config);

}  // namespace gpuslot
