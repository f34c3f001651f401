#include "observe/readings.hpp"

#include <sys/utsname.h>

#include <list>

#include "confine/guard.hpp"
#include "hardware/drm.hpp"
#include "hardware/pci_names.hpp"
#include "inventory/store.hpp"
#include "observe/card.hpp"
#include "observe/card_work.hpp"
#include "observe/observe.hpp"
#include "sys/clock.hpp"
#include "sys/command.hpp"
#include "sys/file.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"

namespace gpuslot {

GPUSLOT_JSON_FIELDS(Reading, busy, memory_used, memory_total, celsius)

Readings take_readings(const Inventory& inventory) {
  Readings readings;
  std::map<std::size_t, GpuRefs> awake;
  for (const std::size_t index : inventory.offered()) {
    const Gpu& gpu = inventory.gpus[index];
    const bool is_new_card = readings.try_emplace(gpu.id.card()).second;
    if (!is_new_card || gpu.npu || gpu.vfio || check_card(gpu).state != State::free) continue;
    if (is_card_asleep(gpu)) {
      readings[gpu.id.card()].busy = 0;
    } else if (vendor_order(gpu) < vendor_tools().size() &&
               vendor_tools()[vendor_order(gpu)].take_readings != nullptr) {
      awake[vendor_order(gpu)].push_back(&gpu);
    }
  }
  std::list<Child> children;
  for (const auto& each : awake) {
    children.emplace_back([&](const Channel& parent) {
      const std::vector<Reading> taken = vendor_tools()[each.first].take_readings(each.second);
      for (std::size_t card = 0; card < taken.size(); ++card)
        parent.send({{"card", each.second[card]->id.card()}, {"reading", taken[card]}});
      return 0;
    });
  }
  const Duration deadline = uptime() + time_for_libraries(inventory.gpus);
  for (Child& child : children) {
    for (const Json& message : child.finish(deadline).messages)
      message["reading"].get_to(readings[message["card"].get<GpuId>()]);
  }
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

VendorUsage ask_libraries(const UseQuery& query) {
  VendorUsage usage;
  for (const VendorTools& vendor : vendor_tools()) {
    if (vendor.ask_library != nullptr) vendor.ask_library(query, usage);
  }
  return usage;
}

void use_vendor_libraries() {
  ask_linked_libraries = ask_libraries;
  read_work_by_library = [](const GpuRefs& card) {
    return vendor_tools()[vendor_order(*card.front())].read_work(card);
  };
}

HostStatus observe_host() {
  attempt("pass the guard", pass_guard);  // a vendor's library has to open the GPUs
  HostStatus host{load_inventory()};
  host.conditions = observe_conditions(host.inventory, host.inventory.offered(), {ask_libraries});
  std::vector<Waiter> queue = read_queue();
  host.leases = live_leases();
  drop_served(queue, host.leases);
  host.queue = in_order(host.inventory, host.leases, stored_served(), queue);
  return host;
}

}  // namespace gpuslot
