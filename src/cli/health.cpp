// `offline`, `online`, `drain`, `resume` and `check`.
#include "admin/check.hpp"
#include "admin/leave_fence.hpp"
#include "admin/offline.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "faults/marking.hpp"
#include "hardware/driver_files.hpp"
#include "inventory/request.hpp"
#include "observe/readings.hpp"
#include "setup/setup.hpp"
#include "sys/lists.hpp"
#include "sys/users.hpp"
#include "sys/warn.hpp"

namespace gpuslot::cli {
namespace {

void show_slots(const std::vector<GpuId>& gpus) {
  const HostStatus host = observe_host();
  const Overview overview = host.overview();
  for (const Slot* slot : host.inventory.slots_of(host.inventory.find(gpus))) {
    const SlotStatus status = overview.status(*slot);
    std::string line = fmt::format("{} is {}", host.inventory.describe(slot->gpus), state_name(status.state));
    for (const Lease* lease : status.holders) line += fmt::format("; {} still holds it", lease->describe());
    print_line(line);
  }
}

/// Prints each slot that containers cannot use. Its card is sound and serves jobs outside containers, so it gets no
/// mark. Returns Exit::failed if there is such a slot, and otherwise `code`.
int report_container_obstacles(const std::string& name, Exit code) {
  const Inventory inventory = load_inventory();
  for (const Slot* slot : inventory.slots_of(name.empty() ? inventory.offered() : named_gpus(inventory, {name}))) {
    for (const std::size_t gpu : slot->gpus) {
      const auto obstacle = container_obstacle(LiveFiles(), inventory.gpus[gpu]);
      if (!obstacle) continue;
      print_line(fmt::format("{}: refused to containers, as {}. Fix: {}", slot->name, obstacle->what, obstacle->fix));
      code = Exit::failed;
      break;
    }
  }
  return static_cast<int>(code);
}

}  // namespace

void offline(const Strings& slots, const std::string& reason) { show_slots(take_offline(slots, reason)); }

void online(const Strings& slots) { show_slots(put_online(slots)); }

void drain_slots(const Strings& slots, const std::string& reason, std::optional<Duration> wait) {
  drain(slots, reason, wait, print_line);
  print_line(fmt::format("{} idle, and admits nobody until: sudo gpuslot resume",
                         slots.empty() ? "The host is" : "Each slot is"));
  const std::size_t waiting = without(read_queue(), [](const Waiter& each) { return each.needs.for_probe; }).size();
  if (waiting == 0) return;
  print_line(fmt::format(
      "{} still {}, and would be lost in a reboot. To bring back detached jobs, each owner runs: gpuslot retry --lost",
      waiting == 1 ? "1 job" : fmt::format("{} jobs", waiting), waiting == 1 ? "waits" : "wait"));
}

void resume_slots(const Strings& slots) {
  resume(slots);
  const Inventory inventory = load_inventory();
  show_slots(mapped(slots.empty() ? inventory.offered() : named_gpus(inventory, slots),
                    [&](std::size_t gpu) { return inventory.gpus[gpu].id; }));
}

int check_health(const std::string& slot, std::optional<Duration> wait) {
  const auto show = [](const std::string& name, const CheckResult& result) {
    for (const auto& line : split(result.text, '\n')) print_line(fmt::format("{}: {}", name, line));
  };
  if (!is_real_root() && !slot.empty()) return report_container_obstacles(slot, check_as_member(slot, show));
  require_root("check");
  leave_fence("check");
  warn_on_error([] {
    bool has_changed = false;
    with_operator_lock([&] { has_changed = host_has_changed(); });  // the service may be running `setup` just now
    if (has_changed) set_up_host();
  });
  return report_container_obstacles(slot, check_slots(slot, wait, show));
}

}  // namespace gpuslot::cli
