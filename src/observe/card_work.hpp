// The signs of work on whole cards, whichever process the work comes from.
#pragma once

#include "hardware/vendor.hpp"
#include "hardware/work.hpp"
#include "inventory/inventory.hpp"

namespace gpuslot {

/// Calls VendorTools::read_work for the card's vendor. Like ask_linked_libraries, it is null unless the program has
/// called use_vendor_libraries.
extern WorkSigns (*read_work_by_library)(const GpuRefs& card);

/// Returns why this GPU's work can never be read, or "" if it may be readable.
std::string why_work_never_shows(const Gpu& gpu);

/// Returns whether the card is awake, and would go to sleep if it were left alone for some seconds.
bool may_fall_asleep(const Gpu& gpu);
bool is_card_asleep(const Gpu& gpu);

/// Reads the signs of work on the GPU's card, without waking the card. The call may hang or load a library, so it
/// belongs in a process of its own.
WorkSigns read_card_work(const Inventory& inventory, const Gpu& gpu);
/// Does what read_card_work does, but shares the result through a file. The service thus asks a card's firmware at most
/// once a second, however many holders the card has.
WorkSigns read_card_work_sparingly(const Inventory& inventory, const Gpu& gpu);

}  // namespace gpuslot
