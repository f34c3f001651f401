// The checks of a card that are cheap enough for every pick.
#pragma once

#include "hardware/gpu.hpp"
#include "policy/capacity.hpp"

namespace gpuslot {

/// Checks whether a card is gone, is unbound, has been renumbered, has a power fault or has fallen off the bus.
Condition check_card(const Gpu& gpu);

/// Counts as missing the cards that have been split another way since `setup`. Splitting a card sends no event, and
/// leaves every node in place.
void check_layouts(const Inventory& inventory, Conditions& conditions);

/// Returns the condition of a GPU whose card has been split another way since `setup`.
Condition split_another_way();

bool needs_setup(const Conditions& conditions);

}  // namespace gpuslot
