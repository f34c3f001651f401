#include "faults/cleaning.hpp"

#include "hardware/vendor.hpp"
#include "leases/last_holders.hpp"
#include "leases/log.hpp"
#include "observe/use.hpp"
#include "sys/clock.hpp"
#include "sys/command.hpp"
#include "sys/file.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"
#include "sys/users.hpp"
#include "sys/warn.hpp"

namespace gpuslot {
namespace {

constexpr Duration time_to_clean = std::chrono::seconds(10);

/// Describes another lease or process that is on the GPU's card, or returns "" if there is none. The cleaning shader
/// needs every compute unit to be empty, and can hang the card otherwise.
std::string other_work_on_card(const Inventory& inventory, const Lease& lease, const Gpu& gpu) {
  const Selection card = inventory.find({gpu.id.card()});
  for (const Lease& other : live_leases()) {
    if (other.id != lease.id && overlap(held_gpus(inventory, other), card)) return other.describe() + " is on its card";
  }
  VendorUsage usage;
  for (const GpuUse& use : find_use(inventory, card, {}, usage)) {
    if (!has_finished(use.pid)) return fmt::format("process {} uses its card", use.pid);
  }
  return "";
}

/// Has the driver clean the GPU, and returns what went wrong, or "". A child process makes the request, since the
/// driver waits for the card, which may hang.
std::string run_cleaner(const Gpu& gpu, Duration deadline) {
  const std::string file = vendor_of(gpu).cleaner(LiveFiles(), gpu).value().file;
  const ChildResult result = Child([&](const Channel& /*parent*/) {
                               write_attribute(AT_FDCWD, file, std::to_string(gpu.id.partition.value_or(0)));
                               return 0;
                             }).finish(deadline);
  if (result.status == 0) return "";
  return result.error.empty() ? "the card did not answer" : result.error;
}

}  // namespace

std::optional<std::string> why_never_cleaned(const HealthSettings& health, const Gpu& gpu) {
  const auto find_cleaner = vendor_of(gpu).cleaner;
  const auto cleaner = find_cleaner == nullptr ? std::nullopt : find_cleaner(LiveFiles(), gpu);
  if (!cleaner) return std::nullopt;
  if (health.clean == Cleaning::never) return "health.clean is never";
  return health.clean == Cleaning::always && !cleaner->file.empty() ? "" : cleaner->doubt;
}

bool may_need_cleaning(const Inventory& inventory, const Lease& lease) {
  const std::vector<LastHolder> last = last_holders(inventory);
  return std::ranges::any_of(inventory.find(lease.held.gpus), [&](std::size_t gpu) {
    return last[gpu].user.value_or(lease.holder.uid) != lease.holder.uid &&
           vendor_of(inventory.gpus[gpu]).cleaner != nullptr;
  });
}

Strings clean_for_new_user(const Inventory& inventory, const Lease& lease) {
  const Duration deadline = uptime() + time_to_clean;
  Strings notes;
  for (const std::size_t index : inventory.find(lease.held.gpus)) {
    const Gpu& gpu = inventory.gpus[index];
    if (why_never_cleaned(inventory.settings.health, gpu) != "") continue;
    std::string failure = other_work_on_card(inventory, lease, gpu);
    if (failure.empty()) failure = run_cleaner(gpu, deadline);
    if (failure.empty()) continue;
    Event event = lease_event(EventType::uncleared, lease);
    event.message = fmt::format("the local memory of {} was not cleared after its last user: {}",
                                inventory.describe({index}), failure);
    record(event);
    notes.push_back(event.message);
  }
  return notes;
}

}  // namespace gpuslot
