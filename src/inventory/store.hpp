// The inventory and the remembered GPUs as files.
#pragma once

#include "inventory/inventory.hpp"
#include "sys/file.hpp"
#include "sys/paths.hpp"

namespace gpuslot {

std::string inventory_text(const Inventory& inventory);
Inventory parse_inventory(std::string_view text);
/// Reads the inventory that `setup` stored. Throws if there is none, or if it is damaged.
Inventory load_inventory();

/// Reads the stored inventory for a caller that can do without. Returns nullopt if there is none, or if it is damaged.
/// Damage is noted as a failure.
std::optional<Inventory> load_inventory_if_any();

struct StoredInventory {
  FileVersion version;  ///< the file's version from before the inventory was read
  Inventory inventory;
};
inline StoredInventory load_stored_inventory() { return {version_of(paths::inventory), load_inventory()}; }

std::string remembered_text(const std::vector<Gpu>& gpus);
std::vector<Gpu> parse_remembered(std::string_view text);

}  // namespace gpuslot
