#pragma once

#include <functional>

#include "leases/table.hpp"
#include "observe/use.hpp"

namespace gpuslot {

using IsStuck = std::function<bool(std::size_t gpu)>;

/// The quick checks alone: neither marks nor foreign use.
/// `is_stuck` is asked before each GPU's checks, and can say that they would hang.
Conditions check_cards(const Inventory& inventory, const IsStuck& is_stuck = {});

/// The condition of each GPU of the inventory. It wakes no sleeping card, and may be slow.
/// Foreign use, which is the dearest to find, is looked for only on the GPUs in `wanted`.
Conditions observe_conditions(const Inventory& inventory, const Selection& wanted, const UseSearch& search,
                              const IsStuck& is_stuck = {});

}  // namespace gpuslot
