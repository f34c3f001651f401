#pragma once

#include "inventory/inventory.hpp"
#include "sys/json.hpp"

namespace gpuslot {

/// The installed files that a spec refers to.
struct SpecFiles {
  std::string hook;
  std::string profile;
};

/// One device for each request. Throws if there is no slot, as a spec with no device is invalid.
Json cdi_spec(const Inventory& inventory, const SpecFiles& files);

/// The spec as `setup` installs it; "" if there is no slot.
std::string installed_spec(const Inventory& inventory, const SpecFiles& files);

}  // namespace gpuslot
