#include "setup/snapshot.hpp"

#include <nlohmann/json.hpp>

#include "discovery/accel.hpp"
#include "discovery/amd.hpp"
#include "discovery/drm.hpp"
#include "discovery/nvidia.hpp"
#include "discovery/nvidia_spec.hpp"
#include "inventory/compile.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/json.hpp"
#include "sys/lists.hpp"
#include "sys/paths.hpp"

namespace gpuslot {
namespace {

constexpr int snapshot_format = 1;

class Camera {
 public:
  explicit Camera(const HostFiles& host) : host_(host) {}

  CapturedFiles shoot() {
    for (const auto& name : host_.list(drm_class)) {
      if (number_after("card", name) || number_after("renderD", name)) drm_node(drm_class + ("/" + name));
    }
    for (const auto& name : host_.list(accel_class)) drm_node(accel_class + ("/" + name));
    nvidia_files();
    // Without its other files, a device says only that its address is on the bus.
    for (const auto& name : host_.list("/sys/bus/pci/devices")) link("/sys/bus/pci/devices/" + name);
    if (const auto kfd = link(amd::kfd_folder)) {
      file(*kfd + "/dev");
      tree(*kfd + "/topology", 0);
    }
    const std::string cpus = "/sys/devices/system/cpu/";
    file(cpus + "online");
    for (const auto& name : host_.list(cpus)) file(cpus + name + "/topology/thread_siblings_list");
    for (const char* path : {paths::config, paths::last_good_config, paths::numbers}) {
      if (const auto text = host_.read_whole(path, 16 * mebibyte)) captured_.files[path] = *text;
    }
    file("/proc/sys/kernel/osrelease");
    return std::move(captured_);
  }

 private:
  void file(const std::string& path) {
    if (const auto text = host_.read(path)) captured_.files[path] = *text + "\n";
  }

  std::optional<std::string> link(const std::string& path) {
    auto target = host_.resolve(path);
    if (target && *target != path) captured_.links[path] = *target;
    return target;
  }

  void drm_node(const std::string& path) {
    const auto node = link(path);
    if (!node) return;
    file(*node + "/dev");
    const auto device = link(*node + "/device");
    if (!device) return;
    card(*device);
    if (number_after("virtio", name_of(*device))) card(parent_of(*device));
  }

  void nvidia_files() {
    const std::string gpus = std::string(nvidia::proc_folder) + "/gpus/";
    if (!host_.resolve(gpus)) return;
    for (const auto& name : host_.list(gpus)) {
      captured_.files[gpus + name + "/information"] = "";
      file(gpus + name + "/information");
      if (const auto folder = link("/sys/bus/pci/devices/" + name)) card(*folder);
    }
    tree(std::string(nvidia::proc_folder) + "/capabilities", 0);
    file("/proc/devices");
    for (const std::string folder : {"/dev/", "/dev/nvidia-caps/"}) {
      for (const auto& name : host_.list(folder)) {
        const auto number = name.starts_with("nvidia") ? host_.device(folder + name) : std::nullopt;
        if (number) captured_.files[folder + name] = number->str() + "\n";
      }
    }
    for (const auto& path : nvidia::spec_candidates(host_)) file(path);
    // Of the libraries and hooks that the spec names, only that they exist.
    for (const Gpu& gpu : compile({}, host_, {}).inventory.gpus) {
      for (const Edit& edit : gpu.edits) {
        const std::string path =
            text_member(parse_json(edit.json, "an edit"), edit.list == "mounts" ? "hostPath" : "path");
        if (!path.empty()) captured_.files.emplace(path, "");
      }
    }
  }

  void card(const std::string& folder) {
    link(folder + "/driver");
    for (const char* name : {"vendor", "device", "class", "product_name", "numa_node", "local_cpulist", "uevent",
                             "power/runtime_status", "mem_info_vram_total"}) {
      file(folder + "/" + name);
    }
  }

  /// All but the caches, which are most of the topology and say nothing about slots.
  void tree(const std::string& folder, int depth) {
    for (const auto& name : host_.list(folder)) {
      if (name == "caches" || depth > 4) continue;
      const std::string path = std::string(folder).append("/").append(name);
      // An unreadable node stays, as an empty file, since it still has an index.
      if (name == "properties") captured_.files[path] = "";
      file(path);
      tree(path, depth + 1);
    }
  }

  const HostFiles& host_;
  CapturedFiles captured_;
};

}  // namespace

CapturedFiles capture(const HostFiles& host) { return Camera(host).shoot(); }

std::string snapshot_text(const CapturedFiles& captured) {
  // Lists, because an ordered object takes quadratic time, and 63 partitions have over 4,000 files.
  const auto pairs = [](const auto& entries) {
    return mapped(entries, [](const auto& entry) { return Json::array({entry.first, entry.second}); });
  };
  return dump_json({{"format", snapshot_format},
                    {"gpuslot", GPUSLOT_VERSION},
                    {"files", pairs(captured.files)},
                    {"links", pairs(captured.links)}},
                   1);
}

CapturedFiles read_snapshot(const std::string& path) {
  const Json json = parse_stored(read_all(open_path(path, O_RDONLY).get(), path, 64 * mebibyte), path, snapshot_format);
  CapturedFiles captured;
  try {
    for (const Json& pair : json.at("files")) captured.files[pair.at(0)] = pair.at(1);
    for (const Json& pair : json.at("links")) captured.links[pair.at(0)] = pair.at(1);
  } catch (const Json::exception&) {
    throw Error(quote(path) + " is not a snapshot made by: gpuslot snapshot");
  }
  return captured;
}

}  // namespace gpuslot
