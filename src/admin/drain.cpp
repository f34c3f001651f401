#include "admin/offline.hpp"
#include "client/acquire.hpp"
#include "client/connection.hpp"
#include "client/service_process.hpp"
#include "faults/marking.hpp"
#include "faults/notices.hpp"
#include "inventory/request.hpp"
#include "inventory/store.hpp"
#include "leases/log.hpp"
#include "leases/table.hpp"
#include "observe/marks.hpp"
#include "observe/readings.hpp"
#include "policy/tree.hpp"
#include "sys/clock.hpp"
#include "sys/lists.hpp"
#include "sys/paths.hpp"
#include "sys/process.hpp"
#include "sys/users.hpp"

namespace gpuslot {
namespace {

void change(const std::string& command, const Strings& slots, bool drained, const std::string& reason) {
  require_root(std::string(trim(fmt::format("{} {}", command, join(slots, " ")))));
  with_operator_lock([&] {
    const Inventory inventory = load_inventory();
    const auto gpus = slots.empty() ? std::nullopt : std::optional(named_gpus(inventory, slots));
    const Selection before = drained_gpus(inventory);
    set_drained(inventory, gpus, drained, reason);
    const Event event = gpu_event(drained ? EventType::drained : EventType::resumed, inventory,
                                  gpus.value_or(inventory.offered()), reason);
    if (drained_gpus(inventory) == before) {
      record(event);
    } else {
      announce(inventory, event);
    }
  });
  start_service_if_needed();
}

/// Describes each holder and process that keeps the slots' GPUs busy. Any use counts, even that of a GPU in no slot,
/// and even where `health.foreign` is off.
Strings find_work(const Strings& slots) {
  const Inventory inventory = load_inventory();
  Selection gpus = slots.empty() ? Selection{} : named_gpus(inventory, slots);
  const Selection drained = drained_gpus(inventory);
  if (!std::ranges::all_of(slots.empty() ? inventory.offered() : gpus,
                           [&](std::size_t gpu) { return contains(drained, gpu); })) {
    throw Error("someone has run resume meanwhile", "ask them, then run drain again");
  }
  if (slots.empty()) {
    for (std::size_t gpu = 0; gpu < inventory.gpus.size(); ++gpu) gpus.push_back(gpu);
  }

  // Once the service has answered, a request from before the drain has either got its lease or will not.
  if (running_service() || !stored_ids(paths::leases).empty()) Connection().call(request::Sync{});
  reclaim_from_leftovers(inventory, gpus);
  const Leases leases = live_leases();
  Strings work;
  Selection held_now;
  for (const Lease& lease : leases) {
    const Selection held = held_gpus(inventory, lease);
    if (is_idle_standby(lease, leases) || (!slots.empty() && !overlap(held, gpus))) continue;
    held_now.insert(held_now.end(), held.begin(), held.end());
    work.push_back(
        fmt::format("{} of {} on {}", lease.describe(), user_name(lease.holder.uid), join(lease.held.slots, ", ")));
  }
  std::erase_if(gpus, [&](std::size_t gpu) { return contains(held_now, gpu) || inventory.gpus[gpu].missing; });
  VendorUsage usage;
  for (const GpuUse& use : find_use(inventory, gpus, {ask_libraries}, usage)) {
    if (has_finished(use.pid)) continue;
    add_once(work, fmt::format("process {} ({}) on {}", use.pid, read_proc(use.pid, "comm").value_or("?"),
                               inventory.gpus[use.gpu].id.str()));
  }
  return work;
}

}  // namespace

void drain(const Strings& slots, const std::string& reason, std::optional<Duration> wait,
           const std::function<void(const std::string&)>& report) {
  require_short_reason(reason);
  change("drain", slots, true, reason);
  const Duration deadline = wait ? uptime() + *wait : Duration::max();
  const TableWatch changes;
  for (Strings reported;;) {
    const Strings work = find_work(slots);
    if (work.empty()) return;
    if (wait && uptime() >= deadline) {
      throw Error(fmt::format("still busy after {}: {}. Nobody is admitted until: sudo gpuslot resume",
                              format_duration(*wait), join(work, "; ")),
                  Exit::timed_out);
    }
    for (const auto& each : work) {
      if (!contains(reported, each)) report("waiting for " + each);
    }
    reported = work;
    changes.wait_until(std::min(uptime() + polling_interval, deadline));
  }
}

void resume(const Strings& slots) { change("resume", slots, false, ""); }

}  // namespace gpuslot
