#include "setup/snapshot.hpp"

#include "hardware/drm.hpp"
#include "hardware/vendor_tools.hpp"
#include "hardware/vfio.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"
#include "sys/paths.hpp"

namespace gpuslot {
namespace {

constexpr int snapshot_format = 1;

}  // namespace

CapturedFiles capture(const HostFiles& host) {
  Capture copy(host);
  for (const auto& name : host.list(drm_class)) {
    if (!number_after("card", name) && !number_after("renderD", name)) continue;
    copy.class_entry(fmt::format("{}/{}", drm_class, name));
  }
  for (const auto& name : host.list(accel_class)) copy.class_entry(fmt::format("{}/{}", accel_class, name));
  // Only each PCI device's link is copied here, which shows no more than that its address is on the bus.
  for (const auto& name : host.list("/sys/bus/pci/devices")) copy.link("/sys/bus/pci/devices/" + name);
  capture_vfio(copy);
  for (const VendorTools& vendor : vendor_tools()) vendor.capture(copy);
  const std::string cpus = "/sys/devices/system/cpu/";
  copy.file(cpus + "online");
  for (const auto& name : host.list(cpus)) copy.file(fmt::format("{}{}/topology/thread_siblings_list", cpus, name));
  for (const char* path : {paths::config, paths::last_good_config, paths::numbers}) {
    if (!host.resolve(path)) continue;  // a link to nowhere must not stop a bug report
    if (const auto text = host.read_whole(path, 16 * mebibyte)) copy.captured.files[path] = *text;
  }
  copy.file("/proc/sys/kernel/osrelease");
  return std::move(copy.captured);
}

std::string snapshot_text(const CapturedFiles& captured) {
  // The entries are stored as lists of pairs, because building an ordered JSON object takes quadratic time, and 63
  // partitions have over 4,000 files.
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
