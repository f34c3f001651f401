#pragma once

#include <functional>

#include "leases/table.hpp"
#include "observe/use.hpp"

namespace gpuslot {

using IsStuck = std::function<bool(std::size_t gpu)>;

/// Makes only the quick checks of each GPU, looking at neither marks nor foreign use.
/// `is_stuck` is asked before each GPU's checks, and can say that they would hang.
Conditions check_cards(const Inventory& inventory, const IsStuck& is_stuck = {});
/// Does as check_cards, but only for the slots that have these GPUs. The other GPUs' entries mean nothing.
Conditions check_slots_of(const Inventory& inventory, const Selection& gpus);

/// Returns the condition of each GPU of the inventory. Wakes no sleeping card, and may be slow.
/// Foreign use, which costs the most to find, is looked for only on the GPUs in `wanted`.
Conditions observe_conditions(const Inventory& inventory, const Selection& wanted, const UseSearch& search,
                              const IsStuck& is_stuck = {});

}  // namespace gpuslot
