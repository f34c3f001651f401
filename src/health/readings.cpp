#include "health/readings.hpp"

#include <sys/utsname.h>

#include <list>

#include "hardware/drm.hpp"
#include "hardware/pci_names.hpp"
#include "health/card.hpp"
#include "sys/child.hpp"
#include "sys/clock.hpp"
#include "sys/file.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

constexpr Duration time_to_read = std::chrono::seconds(10);
constexpr std::array reading_values{&Reading::busy, &Reading::memory_used, &Reading::memory_total, &Reading::celsius};

/// A library may print too, so each of our lines starts with a mark.
int print_readings(const VendorTools& vendor, const GpuRefs& cards) {
  const std::vector<Reading> readings = vendor.take_readings(cards);
  for (std::size_t card = 0; card < cards.size(); ++card) {
    const Strings values = mapped(reading_values, [&](auto value) {
      return readings[card].*value ? fmt::format("{}", *(readings[card].*value)) : "-";
    });
    write_all(STDOUT_FILENO, fmt::format("\n\1 {} {}\n", cards[card]->id.card().str(), join(values, " ")), "the pipe");
  }
  return 0;
}

void add_readings(const std::string& output, Readings& readings) {
  for (const auto& line : split(output, '\n')) {
    const Strings words = split(line, ' ');
    const auto card =
        words.size() == 2 + reading_values.size() && words[0] == "\1" ? GpuId::parse(words[1]) : std::nullopt;
    for (std::size_t value = 0; card && value < reading_values.size(); ++value) {
      if (words[2 + value] != "-")
        readings[*card].*reading_values[value] = std::strtod(words[2 + value].c_str(), nullptr);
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
    children.emplace_back([&] { return print_readings(vendor_tools()[each.first], each.second); });
  const Duration deadline = uptime() + time_to_read;
  for (Child& child : children) add_readings(child.finish(deadline).output, readings);
  return readings;
}

std::string describe_versions(const Gpu& gpu) {
  Gpu named = gpu;
  named.pci_id = describe_card(LiveFiles(), gpu.sysfs).pci_id;
  const std::string driver = name_of(real_path(gpu.sysfs + "/driver").value_or("none"));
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
