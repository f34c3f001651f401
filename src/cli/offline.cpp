// `offline` and `online`.
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "health/marks.hpp"
#include "health/nvml.hpp"
#include "inventory/request.hpp"
#include "inventory/store.hpp"
#include "leases/overview.hpp"
#include "setup/folders.hpp"
#include "sys/error.hpp"

namespace gpuslot::cli {
namespace {

constexpr std::size_t longest_reason = 1024;

void report(const Inventory& inventory, const Selection& gpus) {
  const Claims claims = Table(Table::Access::read).read();
  const Overview overview(inventory, claims, Overview::Detail::to_show, ask_nvml(inventory));
  for (const Slot* slot : inventory.slots_of(gpus)) {
    const SlotStatus status = overview.status(*slot);
    std::string line = inventory.describe(slot->gpus) + " is " + state_name(status.state);
    for (const Claim* lease : status.holders) line += "; " + lease->holder() + " still holds it";
    print(printable(line) + "\n");
  }
}

}  // namespace

int offline(const Strings& slots, const std::string& reason) {
  if (reason.size() > longest_reason) throw Error("the reason is longer than the limit of 1024 bytes", Exit::usage);
  const Fd lock = lock_as_operator("offline " + join(slots, " "));
  const Inventory inventory = load_inventory();
  const Selection gpus = named_gpus(inventory, slots);
  change_marks(inventory, gpus, State::offline, reason);
  record(gpu_event("offline", inventory, gpus, reason));
  report(inventory, gpus);
  return 0;
}

int online(const Strings& slots) {
  const Fd lock = lock_as_operator("online " + join(slots, " "));
  const Inventory inventory = load_inventory();
  const Selection gpus = named_gpus(inventory, slots);
  const bool was_unhealthy = change_marks(inventory, gpus, State::unhealthy, std::nullopt);
  const bool was_offline = change_marks(inventory, gpus, State::offline, std::nullopt);
  if (was_unhealthy || was_offline) record(gpu_event("online", inventory, gpus, ""));
  report(inventory, gpus);
  return 0;
}

}  // namespace gpuslot::cli
