#include "discovery/vendor.hpp"

#include "discovery/amd.hpp"
#include "discovery/intel.hpp"
#include "discovery/nvidia.hpp"

namespace gpuslot {

std::span<const VendorTraits> vendors() {
  static const std::array table{amd::traits(), nvidia::traits(), intel::traits()};
  return table;
}

const VendorTraits& traits_of(Vendor vendor) {
  static const VendorTraits other{Vendor::other, "other"};
  for (const VendorTraits& traits : vendors()) {
    if (traits.vendor == vendor) return traits;
  }
  return other;
}

std::string vendor_name(Vendor vendor) { return std::string(traits_of(vendor).name); }

Vendor vendor_named(std::string_view name) {
  for (const VendorTraits& traits : vendors()) {
    if (traits.name == name) return traits.vendor;
  }
  return Vendor::other;
}

std::string first_indices(std::size_t count) {
  Strings indices;
  for (std::size_t index = 0; index < count; ++index) indices.push_back(std::to_string(index));
  return join(indices, ",");
}

}  // namespace gpuslot
