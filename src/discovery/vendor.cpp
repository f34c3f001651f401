#include "discovery/vendor.hpp"

#include "discovery/amd.hpp"

namespace gpuslot {

std::span<const VendorTraits> vendors() {
  static const std::array table{amd::traits(), VendorTraits{Vendor::nvidia, "nvidia", 0x10de},
                                VendorTraits{Vendor::intel, "intel", 0x8086}};
  return table;
}

std::string vendor_name(Vendor vendor) {
  for (const VendorTraits& traits : vendors()) {
    if (traits.vendor == vendor) return std::string(traits.name);
  }
  return "other";
}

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
