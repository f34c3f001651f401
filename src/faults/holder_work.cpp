#include "faults/holder_work.hpp"

#include "confine/membership.hpp"
#include "faults/live_work.hpp"
#include "hardware/drm_clients.hpp"
#include "inventory/host_variables.hpp"
#include "observe/card_work.hpp"
#include "policy/tree.hpp"
#include "sys/clock.hpp"
#include "sys/command.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"
#include "sys/process.hpp"

namespace gpuslot {

GPUSLOT_SPARSE_JSON(, HolderWork, cards, own)

namespace {

WorkSigns signs_of_cards(const Inventory& inventory, const Selection& gpus) {
  WorkSigns signs;
  for (const std::size_t gpu : gpus) signs.add(inventory.gpus[gpu].id.str() + " ", read_card_work(inventory.gpus[gpu]));
  return signs;
}

/// The processes of a holder of `acquire` cannot all be found.
bool is_one_of_several(const Inventory& inventory, const Leases& own, const Selection& gpus) {
  const auto is_shared = [&](std::size_t gpu) {
    const auto slots = inventory.slots_of({gpu});
    return inventory.gpus[gpu].id.partition || (!slots.empty() && slots[0]->shares > 1);
  };
  return std::ranges::all_of(gpus, is_shared) && std::ranges::none_of(own, &Lease::is_acquired);
}

void add_engine_times(pid_t pid, const Strings& files, WorkSigns& signs) {
  for (const auto& [number, path] : open_nodes(pid, "/").value_or(Variables{})) {
    if (contains(files, path))
      signs.counters[fmt::format("{}/{}", pid, number)] = {
          engine_time(read_proc(pid, "fdinfo/" + number).value_or(""))};
  }
}

/// A process that has no GPU open can have used one since the last look only at the price of page faults.
/// Mappings are not read: a framework has thousands, and that would cost more than all the rest of the service.
WorkSigns signs_of_processes(const Inventory& inventory, const Selection& gpus, const std::vector<pid_t>& pids,
                             WorkSigns& cards) {
  const Strings files = files_of_gpus(inventory, gpus);
  const Strings counted = files_of_gpus(inventory, without(gpus, [&](std::size_t gpu) {
                                          const Gpu& each = inventory.gpus[gpu];
                                          return !vendor_of(each).work_needs_fdinfo || is_card_asleep(each);
                                        }));
  WorkSigns own;
  for (const pid_t pid : pids) {
    own.counters[std::to_string(pid)] = {cost_of_process(pid).value_or(ProcessCost{}).page_faults};
    const std::optional<bool> has_gpu = has_descriptor(pid, files);
    if (has_gpu == false || (!has_gpu && is_ending(pid))) continue;
    own.is_busy = true;
    if (counted.empty()) continue;
    add_engine_times(pid, counted, cards);
    if (!has_gpu) cards.add("", {fmt::format("process {} has other rights than its job", pid)});
  }
  return own;
}

}  // namespace

HolderWork read_holder_work(const Inventory& inventory, const Lease& lease, const Leases& live) {
  const Selection gpus = inventory.find(lease.held.gpus);
  if (gpus.empty()) return {{"it is no longer on this host"}};
  Leases own = without(live, [&](const Lease& other) { return !is_inside(other, lease, live); });
  own.push_back(lease);
  HolderWork work{signs_of_cards(inventory, gpus)};
  const bool is_shared = is_one_of_several(inventory, own, gpus);
  const auto needs_fdinfo = [&](std::size_t gpu) { return vendor_of(inventory.gpus[gpu]).work_needs_fdinfo; };
  if (!is_shared && std::ranges::none_of(gpus, needs_fdinfo)) return work;
  std::vector<pid_t> pids;
  for (const Lease& each : own) {
    for (const pid_t pid : processes_of_holder(each)) add_once(pids, pid);
  }
  WorkSigns signs = signs_of_processes(inventory, gpus, pids, work.cards);
  if (pids.empty() || !is_shared) return work;
  VendorUsage usage;
  for (const GpuUse& use : find_use(inventory, gpus, {.depth = UseSearch::Depth::compute}, usage))
    signs.is_busy = signs.is_busy || (runs_under(lease, use.pid) && !has_finished(use.pid));
  work.own = std::move(signs);
  return work;
}

WorkSigns read_work_of_cards(const Inventory& inventory, const Selection& gpus) {
  const ChildResult result = Child([&](const Channel& parent) {
                               parent.send(signs_of_cards(inventory, gpus));
                               return 0;
                             }).finish(uptime() + time_to_read_work);
  if (!result.messages.empty()) return result.messages[0];
  return {result.error.empty() ? "its driver does not answer" : result.error};
}

bool work_takes_a_library(const Inventory& inventory, const Selection& gpus) {
  return std::ranges::any_of(gpus, [&](std::size_t gpu) {
    return vendor_of(inventory.gpus[gpu]).use_needs_library && why_work_never_shows(inventory.gpus[gpu]).empty();
  });
}

}  // namespace gpuslot
