#include "discovery/intel.hpp"

#include <algorithm>

namespace gpuslot::intel {
namespace {

/// The mask counts cards or tiles, as another variable says, so no value of ours could be sure to be right.
/// A container needs none, and one meant for the host would hide its GPU.
Environment select(const GpuRefs& chosen, const std::vector<Gpu>& /*host*/, Reach reach, const Strings& /*dropped*/) {
  const bool has_one = std::ranges::any_of(chosen, [](const Gpu* gpu) { return gpu->vendor == Vendor::intel; });
  return has_one && reach != Reach::host ? Environment{{"ZE_AFFINITY_MASK", std::nullopt}} : Environment{};
}

}  // namespace

VendorTraits traits() { return {.vendor = Vendor::intel, .name = "intel", .pci_id = 0x8086, .select = select}; }

}  // namespace gpuslot::intel
