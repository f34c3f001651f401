#include "hardware/capture.hpp"

#include "hardware/drm.hpp"
#include "sys/file.hpp"

namespace gpuslot {

void Capture::file(const std::string& path) {
  if (const auto text = host.read(path)) captured.files[path] = *text + "\n";
}

std::optional<std::string> Capture::link(const std::string& path) {
  auto target = host.resolve(path);
  if (target && *target != path) captured.links[path] = *target;
  return target;
}

void Capture::tree(const std::string& directory, std::string_view skipped, int depth) {
  for (const auto& name : host.list(directory)) {
    if (name == skipped || depth > 4) continue;
    const std::string path = fmt::format("{}/{}", directory, name);
    file(path);
    tree(path, skipped, depth + 1);
  }
}

void Capture::card(const std::string& directory) {
  link(directory + "/driver");
  for (const char* name : {"vendor", "device", "class", "product_name", "numa_node", "local_cpulist", "uevent",
                           "power/runtime_status", "mem_info_vram_total", "mem_info_vram_vendor", "xgmi_device_id",
                           "tile0/physical_vram_size_bytes", "tile1/physical_vram_size_bytes", "lmem_total_bytes"}) {
    file(fmt::format("{}/{}", directory, name));
  }
  for (const auto& path : sensor_files(host, directory)) {
    captured.files[path] = "";
    if (path.ends_with("_label")) file(path);
  }
}

void Capture::class_entry(const std::string& path) {
  const auto node = link(path);
  if (!node) return;
  file(*node + "/dev");
  const auto device = link(*node + "/device");
  if (!device) return;
  card(*device);
  if (number_after("virtio", basename(*device))) card(dirname(*device));
}

}  // namespace gpuslot
