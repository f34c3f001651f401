#include "hardware/discovery.hpp"

#include <algorithm>

#include "hardware/drm.hpp"
#include "hardware/vendor.hpp"
#include "hardware/vfio.hpp"

namespace gpuslot {

Discovered discover(const HostFiles& host) {
  Discovered found = discover_drm(host);
  discover_accel(host, found);
  for (const Vendor& vendor : vendors()) vendor.discover(host, found);
  discover_vfio(host, found);
  std::ranges::stable_sort(found.gpus, {}, &Gpu::id);
  // A device with two render nodes would otherwise become two slots that share a GPU.
  for (std::size_t index = found.gpus.size(); index-- > 1;) {
    if (!found.gpus[index].id.overlaps(found.gpus[index - 1].id)) continue;
    found.warnings.push_back(found.gpus[index].id.str() + " is listed twice; using the first");
    found.gpus.erase(found.gpus.begin() + static_cast<std::ptrdiff_t>(index));
  }
  return found;
}

}  // namespace gpuslot
