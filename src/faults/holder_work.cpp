#include "faults/holder_work.hpp"

#include "faults/examination.hpp"
#include "faults/live_work.hpp"
#include "hardware/drm_clients.hpp"
#include "inventory/host_variables.hpp"
#include "leases/job_search.hpp"
#include "observe/card_work.hpp"
#include "policy/tree.hpp"
#include "sys/clock.hpp"
#include "sys/command.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"
#include "sys/process.hpp"

namespace gpuslot {

GPUSLOT_JSON_FIELDS(HolderWork, cards, own)

namespace {

constexpr Duration time_to_read_work = std::chrono::seconds(10);

HolderWork read_in_child(const std::function<HolderWork()>& read_signs) {
  const ChildResult result = Child([&](const Channel& parent) {
                               parent.send(read_signs());
                               return 0;
                             }).finish(uptime() + time_to_read_work);
  if (!result.messages.empty()) return result.messages[0];
  return {{result.error.empty() ? "its driver does not answer" : result.error}};
}

WorkSigns signs_of_cards(const Inventory& inventory, const Selection& gpus) {
  WorkSigns signs;
  for (const std::size_t gpu : gpus) signs.add(inventory.gpus[gpu].id.str() + " ", read_card_work(inventory.gpus[gpu]));
  return signs;
}

WorkSigns signs_from_service(const Lease& lease) {
  const auto answer = ask_health_service({Examination::work, lease.id}, time_to_read_work);
  return answer && answer->work ? *answer->work : WorkSigns{"the health service is not listening"};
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
    const std::optional<bool> has_gpu = has_open(pid, files);
    if (has_gpu == false || (!has_gpu && (is_ending(pid) || read_proc(pid, "comm") == "ssh-agent"))) continue;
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
  std::vector<pid_t> pids;
  for (const Lease& each : own) {
    for (const pid_t pid : processes_of_holder(each)) add_once(pids, pid);
  }
  return read_in_child([&] {
    HolderWork work{work_takes_the_service(inventory, gpus) ? signs_from_service(lease)
                                                            : signs_of_cards(inventory, gpus)};
    WorkSigns signs = signs_of_processes(inventory, gpus, pids, work.cards);
    if (pids.empty() || !is_one_of_several(inventory, own, gpus)) return work;
    VendorUsage usage;
    for (const GpuUse& use : find_use(inventory, gpus, {.depth = UseSearch::Depth::compute}, usage))
      signs.is_busy = signs.is_busy || (runs_under(lease, use.pid) && !has_finished(use.pid));
    work.own = std::move(signs);
    return work;
  });
}

WorkSigns read_work_of_cards(const Inventory& inventory, const Selection& gpus) {
  return read_in_child([&] { return HolderWork{signs_of_cards(inventory, gpus)}; }).cards;
}

bool work_takes_a_library(const Inventory& inventory, const Selection& gpus) {
  return std::ranges::any_of(gpus, [&](std::size_t gpu) {
    return vendor_of(inventory.gpus[gpu]).use_needs_library && why_work_never_shows(inventory.gpus[gpu]).empty();
  });
}

bool work_takes_the_service(const Inventory& inventory, const Selection& gpus) {
  return work_takes_a_library(inventory, gpus) && (read_work_by_library == nullptr || is_guarded());
}

}  // namespace gpuslot
