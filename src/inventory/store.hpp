// The inventory and the remembered GPUs as files.
#pragma once

#include "inventory/inventory.hpp"
#include "sys/file.hpp"
#include "sys/paths.hpp"

namespace gpuslot {

std::string inventory_text(const Inventory& inventory);
Inventory parse_inventory(std::string_view text);
/// The one that `setup` stored.
Inventory load_inventory();

/// The same for a caller that can do without. Returns nullopt if there is none, or it is damaged, which is noted.
std::optional<Inventory> load_inventory_if_any();

struct StoredInventory {
  FileVersion version;  ///< from before it was read
  Inventory inventory;
};
inline StoredInventory load_stored_inventory() { return {version_of(paths::inventory), load_inventory()}; }

std::string remembered_text(const std::vector<Gpu>& gpus);
std::vector<Gpu> parse_remembered(std::string_view text);

}  // namespace gpuslot
