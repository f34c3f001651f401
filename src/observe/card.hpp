// The checks of a card that are cheap enough for every pick.
#pragma once

#include "hardware/gpu.hpp"
#include "policy/capacity.hpp"

namespace gpuslot {

/// Whether it is gone, unbound, renumbered, a power fault, off the bus.
Condition check_card(const Gpu& gpu);

/// Notices the cards that have been split another way since `setup`, and counts them as missing. That sends no event,
/// and leaves every node in place.
void check_layouts(const Inventory& inventory, Conditions& conditions);

/// The condition of a GPU of such a card.
Condition split_another_way();

bool needs_setup(const Conditions& conditions);

}  // namespace gpuslot
