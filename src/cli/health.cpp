// `offline`, `online` and `check`.
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "health/check.hpp"
#include "health/host_status.hpp"
#include "health/offline.hpp"
#include "health/operator_lock.hpp"
#include "setup/changes.hpp"
#include "setup/setup.hpp"
#include "sys/warn.hpp"

namespace gpuslot::cli {
namespace {

int report(const std::vector<GpuId>& gpus) {
  const HostStatus host = observe_host();
  const Overview overview = host.overview();
  for (const Slot* slot : host.inventory.slots_of(host.inventory.find(gpus))) {
    const SlotStatus status = overview.status(*slot);
    std::string line = fmt::format("{} is {}", host.inventory.describe(slot->gpus), state_name(status.state));
    for (const Lease* lease : status.holders) line += fmt::format("; {} still holds it", lease->describe());
    print_line(line);
  }
  return 0;
}

}  // namespace

int offline(const Strings& slots, const std::string& reason) { return report(take_offline(slots, reason)); }

int online(const Strings& slots) { return report(put_online(slots)); }

int check_health(const std::string& slot, std::optional<Duration> wait) {
  require_root(std::string(trim("check " + slot)));
  report_errors([] {
    if (hardware_has_changed()) set_up_host();
    return 0;
  });
  return static_cast<int>(check_slots(slot, wait, [](const std::string& name, const CheckResult& result) {
    for (const auto& line : split(result.text, '\n')) print_line(fmt::format("{}: {}", name, line));
  }));
}

}  // namespace gpuslot::cli
