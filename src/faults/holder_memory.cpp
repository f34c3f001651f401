#include "faults/holder_memory.hpp"

#include "confine/membership.hpp"
#include "faults/live_work.hpp"
#include "hardware/drm_clients.hpp"
#include "observe/card_work.hpp"
#include "observe/gpu_memory.hpp"
#include "policy/tree.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

/// Returns the larger of what the processes of the leases in `own` use for compute and what their DRM descriptors show.
/// A compute runtime's memory may show in both, so the two are not added.
std::uint64_t memory_of_holder(const Gpu& gpu, const MemoryByProcess& memory, const Leases& own) {
  std::uint64_t for_compute = 0;
  for (const auto& [pid, bytes] : memory) {
    if (bytes == 0 || has_finished(pid)) continue;
    const Candidate process(pid);
    const auto surely_owns_process = [&](const Lease& each) { return tie_between(each, process) > Tie::unknown; };
    if (std::ranges::any_of(own, surely_owns_process)) for_compute += bytes;
  }
  if (vendor_of(gpu).use_needs_library || is_card_asleep(gpu)) return for_compute;
  std::vector<pid_t> pids;
  for (const Lease& each : own) {
    for (const pid_t pid : processes_of_holder(each)) add_once(pids, pid);
  }
  return std::max(for_compute, drm_memory_of(pids, gpu));
}

}  // namespace

std::map<std::string, std::uint64_t> memory_of_holders(const Inventory& inventory, const Leases& holders,
                                                       const Leases& live) {
  const Selection gpus = holders.empty() ? Selection{} : inventory.find(holders.front().held.gpus);
  const auto memory = gpus.size() == 1 ? read_gpu_memory(inventory, gpus[0]) : std::nullopt;
  if (!memory) return {};
  std::map<std::string, std::uint64_t> used;
  for (const Lease& holder : holders) {
    Leases own = without(live, [&](const Lease& other) { return !is_inside(other, holder, live); });
    own.push_back(holder);
    used[holder.id] = memory_of_holder(inventory.gpus[gpus[0]], memory->by_process, own);
  }
  return used;
}

std::map<std::string, std::uint64_t> memory_of_sharers(const Inventory& inventory, const Lease& lease,
                                                       const Leases& live) {
  const auto is_no_sharer = [&](const Lease& each) {
    const auto encloses_it = [&](const Lease& job) { return !job.standby && is_inside(each, job, live); };
    return !each.share || each.standby || each.result || each.held.gpus != lease.held.gpus ||
           std::ranges::any_of(live, encloses_it);
  };
  return memory_of_holders(inventory, without(live, is_no_sharer), live);
}

}  // namespace gpuslot
