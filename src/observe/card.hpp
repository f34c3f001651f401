#pragma once

#include "hardware/gpu.hpp"
#include "policy/condition.hpp"

namespace gpuslot {

/// The checks that are cheap enough for every pick: gone, unbound, renumbered, a power fault, off the bus.
Condition check_card(const Gpu& gpu);

}  // namespace gpuslot
