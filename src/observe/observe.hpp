#pragma once

#include "leases/table.hpp"
#include "observe/use.hpp"

namespace gpuslot {

/// The quick checks alone: neither marks nor foreign use.
Conditions check_cards(const Inventory& inventory);

/// The condition of each GPU of the inventory. It wakes no sleeping card, and may be slow.
/// Foreign use, which is the dearest to find, is looked for only on the GPUs in `wanted`.
Conditions observe_conditions(const Table& table, const Inventory& inventory, const Selection& wanted,
                              const UseSearch& search);

}  // namespace gpuslot
