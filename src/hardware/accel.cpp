
#include <algorithm>

#include "hardware/drm.hpp"

namespace gpuslot {

void discover_accel(const HostFiles& host, Discovered& found) {
  for (const auto& name : host.list(accel_class)) {
    const auto minor = number_after("accel", name);
    if (!minor) continue;
    const auto directory = host.resolve(fmt::format("{}/{}/device", accel_class, name));
    const auto node = class_node(host, accel_class, "/dev/accel/", name);
    if (!directory || !node) {
      found.warnings.push_back(name + " has no device or number in sysfs; leaving it out");
      continue;
    }
    const auto known = std::ranges::find(found.gpus, *directory, &Gpu::sysfs);
    Gpu& gpu = known != found.gpus.end() ? *known : found.gpus.emplace_back(describe_card(host, *directory));
    gpu.npu = !gpu.render;
    // Gaudi has a second node, for its tools.
    if (const auto tools = class_node(host, accel_class, "/dev/accel/", fmt::format("accel_controlD{}", *minor)))
      gpu.compute.push_back(*tools);
    gpu.compute.push_back(*node);
    gpu.presence_file = host.resolve(fmt::format("{}/{}", accel_class, name)).value_or("");
  }
}

}  // namespace gpuslot
