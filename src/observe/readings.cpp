#include "observe/readings.hpp"

#include <sys/utsname.h>

#include <list>

#include "hardware/drm.hpp"
#include "hardware/pci_names.hpp"
#include "observe/card.hpp"
#include "sys/child.hpp"
#include "sys/clock.hpp"
#include "sys/file.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

constexpr Duration time_to_read = std::chrono::seconds(10);
constexpr std::array reading_values{std::pair("busy", &Reading::busy), std::pair("used", &Reading::memory_used),
                                    std::pair("total", &Reading::memory_total),
                                    std::pair("celsius", &Reading::celsius)};

int send_readings(const VendorTools& vendor, const GpuRefs& cards, const Channel& parent) {
  const std::vector<Reading> readings = vendor.take_readings(cards);
  for (std::size_t card = 0; card < cards.size(); ++card) {
    Json message{{"card", cards[card]->id.card().str()}};
    for (const auto& [name, value] : reading_values) {
      if (readings[card].*value) message[name] = *(readings[card].*value);
    }
    parent.send(message);
  }
  return 0;
}

void add_readings(const ChildResult& result, Readings& readings) {
  for (const Json& message : result.messages) {
    for (const auto& [name, value] : reading_values) {
      if (message.contains(name))
        readings[GpuId::parse(text_member(message, "card")).value()].*value = message[name].get<double>();
    }
  }
}

}  // namespace

Readings take_readings(const Inventory& inventory) {
  Readings readings;
  std::map<std::size_t, GpuRefs> awake;
  for (const std::size_t index : inventory.offered()) {
    const Gpu& gpu = inventory.gpus[index];
    if (!readings.try_emplace(gpu.id.card()).second || gpu.npu || gpu.vfio || check_card(gpu).state != State::free)
      continue;
    if (const auto power = read_attribute(gpu.sysfs + "/power/runtime_status");
        power == "suspended" || power == "suspending") {
      readings[gpu.id.card()].busy = 0;
    } else if (vendor_order(gpu) < vendor_tools().size() &&
               vendor_tools()[vendor_order(gpu)].take_readings != nullptr) {
      awake[vendor_order(gpu)].push_back(&gpu);
    }
  }
  std::list<Child> children;
  for (const auto& each : awake)
    children.emplace_back(
        [&](const Channel& parent) { return send_readings(vendor_tools()[each.first], each.second, parent); });
  const Duration deadline = uptime() + time_to_read;
  for (Child& child : children) add_readings(child.finish(deadline), readings);
  return readings;
}

std::string describe_versions(const Gpu& gpu) {
  Gpu named = gpu;
  named.pci_id = describe_card(LiveFiles(), gpu.sysfs).pci_id;
  const std::string driver = basename(real_path(gpu.sysfs + "/driver").value_or("none"));
  // Only a module that is not the kernel's own has a version.
  const std::string version = read_attribute(fmt::format("/sys/module/{}/version", driver)).value_or("");
  utsname system{};
  uname(&system);
  const auto read_firmware =
      vendor_order(gpu) < vendor_tools().size() ? vendor_tools()[vendor_order(gpu)].firmware : nullptr;
  const Strings firmware = read_firmware == nullptr || gpu.vfio ? Strings{} : read_firmware(gpu);
  return fmt::format("{}: {}{}; driver {}; kernel {}; firmware {}", gpu.id.str(), model_name(named),
                     gpu.arch.empty() ? "" : ", " + gpu.arch, trim(fmt::format("{} {}", driver, version)),
                     system.release, firmware.empty() ? "not known" : join(firmware, ", "));
}

}  // namespace gpuslot
