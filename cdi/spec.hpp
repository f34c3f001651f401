#pragma once

#include <functional>

#include "inventory/inventory.hpp"
#include "sys/json.hpp"

namespace gpuslot {

/// The installed files that a spec refers to.
struct SpecFiles {
  std::string hook;
  std::string profile;
};

/// Returns the CDI spec, with one device for each request. Throws if there is no slot, as a spec with no device is
/// invalid.
Json cdi_spec(const Inventory& inventory, const SpecFiles& files);

/// Returns the text of the spec as `setup` installs it, or "" if there is no slot.
std::string installed_spec(const Inventory& inventory, const SpecFiles& files);

struct SpecVerdict {
  Strings problems;
  Strings notes;  ///< the engines that are too old for the spec
};

/// Finds the reasons why an engine would not load this spec, or could not use a device in it. `exists` looks for a file
/// on the host.
SpecVerdict validate_spec(const Json& spec, const std::function<bool(const std::string&)>& exists);

}  // namespace gpuslot
