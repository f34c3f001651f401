#include "faults/cleaning.hpp"

#include "faults/examination.hpp"
#include "hardware/vendor.hpp"
#include "leases/last_holders.hpp"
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

std::string cleaner_of(const Gpu& gpu) { return vendor_of(gpu).cleaner(gpu); }

}  // namespace

void clean_for_new_user(const Inventory& inventory, const Lease& lease) {
  const Selection gpus = inventory.find(lease.held.gpus);
  const std::vector<LastHolder> last = last_holders(inventory);
  if (std::ranges::all_of(gpus, [&](std::size_t gpu) { return last[gpu].user == lease.holder.uid; })) return;
  const auto needs_cleaning = [&](std::size_t gpu) {
    return last[gpu].user.value_or(lease.holder.uid) != lease.holder.uid && !cleaner_of(inventory.gpus[gpu]).empty();
  };
  try {
    if (std::ranges::any_of(gpus, needs_cleaning)) {
      const auto answer = is_real_root() ? Verdict{.notes = clean_gpus(inventory, gpus)}
                                         : ask_health_service({Examination::clean, lease.id}, 2 * time_to_clean);
      if (!answer) throw Error("the health service is not running. See: gpuslot doctor");
      for (const auto& note : answer->notes) warn("warning: " + note);
    }
    note_user(lease);
  } catch (const Error& error) {
    warn(fmt::format("warning: the GPU's local memory was not cleared after its last user: {}", error.what()));
  }
}

// The driver waits for the card, which may hang.
Strings clean_gpus(const Inventory& inventory, const Selection& gpus) {
  const Duration deadline = uptime() + time_to_clean;
  Strings notes;
  for (const std::size_t index : gpus) {
    const Gpu& gpu = inventory.gpus[index];
    const std::string file = cleaner_of(gpu);
    if (file.empty()) continue;
    const ChildResult result = Child([&](const Channel& /*parent*/) {
                                 write_attribute(AT_FDCWD, file, std::to_string(gpu.id.partition.value_or(0)));
                                 return 0;
                               }).finish(deadline);
    if (result.status != 0)
      notes.push_back(fmt::format("the local memory of {} was not cleared after its last user: {}",
                                  inventory.describe({index}),
                                  result.error.empty() ? "the card did not answer" : result.error));
  }
  return notes;
}

}  // namespace gpuslot
