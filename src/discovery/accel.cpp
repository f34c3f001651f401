#include "discovery/accel.hpp"

#include <algorithm>

#include "discovery/drm.hpp"

namespace gpuslot {
namespace {

std::optional<Node> node_named(const HostFiles& host, const std::string& name) {
  const auto number = DeviceNumber::parse(host.read(accel_class + ("/" + name) + "/dev").value_or(""));
  if (!number) return std::nullopt;
  return Node{"/dev/accel/" + name, *number};
}

}  // namespace

void discover_accel(const HostFiles& host, Discovered& found) {
  for (const auto& name : host.list(accel_class)) {
    const auto minor = number_after("accel", name);
    if (!minor) continue;
    const auto folder = host.resolve(accel_class + ("/" + name) + "/device");
    const auto node = node_named(host, name);
    if (!folder || !node) {
      found.warnings.push_back(name + " has no device or number in sysfs; leaving it out");
      continue;
    }
    const auto known = std::ranges::find(found.gpus, *folder, &Gpu::sysfs);
    Gpu& gpu = known != found.gpus.end() ? *known : found.gpus.emplace_back(describe_card(host, *folder));
    gpu.npu = !gpu.render;
    // Gaudi has a second node, for its tools.
    if (const auto tools = node_named(host, "accel_controlD" + std::to_string(*minor))) gpu.compute.push_back(*tools);
    gpu.compute.push_back(*node);
    gpu.witness = host.resolve(accel_class + ("/" + name)).value_or("");
  }
}

}  // namespace gpuslot
