// The signs of work on whole cards, whoever has given it.
#pragma once

#include "hardware/vendor.hpp"
#include "hardware/work.hpp"
#include "inventory/inventory.hpp"

namespace gpuslot {

/// As ask_linked_libraries, for VendorTools::read_work.
extern WorkSigns (*read_work_by_library)(const GpuRefs& card);

/// Why this GPU's work can never be read; "" if it may be.
std::string why_work_never_shows(const Gpu& gpu);

/// Whether it is awake, and would go to sleep if it were left alone for some seconds.
bool may_fall_asleep(const Gpu& gpu);
bool is_card_asleep(const Gpu& gpu);

/// It wakes no card. It may hang or load a library, so it belongs in a process of its own.
WorkSigns read_card_work(const Inventory& inventory, const Gpu& gpu);
/// The same for the service, which asks a card's firmware at most once a second, however many holders the card has.
WorkSigns read_card_work_sparingly(const Inventory& inventory, const Gpu& gpu);

}  // namespace gpuslot
