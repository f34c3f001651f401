#include "jobs/work_under_way.hpp"

#include "confine/membership.hpp"
#include "observe/readings.hpp"
#include "policy/own_work.hpp"
#include "sys/lists.hpp"
#include "sys/process.hpp"

namespace gpuslot {

void ask_for_gpus_in_use(const Inventory& inventory, pid_t pid, request::Ask& request) {
  if (!inventory.settings.health.foreign) return;
  const ProcessId main = identify(pid);
  VendorUsage usage;
  const std::vector<GpuUse> uses =
      without(find_use(inventory, inventory.offered(), {ask_libraries}, usage),
              [&](const GpuUse& use) { return !contains(lineage(use.pid), main.pid) || is_ending(use.pid); });
  if (uses.empty() || !shares_pids_with_drivers()) return;
  const Leases leases = live_leases();
  // A second `acquire` for the same process takes no more GPUs.
  const auto is_its_own = [&](const Lease& lease) {
    return lease.is_acquired() && lease.holder.processes.main == main;
  };
  if (std::ranges::any_of(leases, is_its_own)) return;
  Selection in_use;
  for (const GpuUse& use : uses) {
    // A job or a container that the process has started has its own lease for its GPUs.
    const auto is_its_childs = [&](const Lease& lease) {
      return runs_under(lease, use.pid) && !runs_under(lease, main.pid);
    };
    if (std::ranges::none_of(leases, is_its_childs)) add_once(in_use, use.gpu);
  }
  if (in_use.empty()) return;
  request.requests =
      requests_around(inventory, {.requests = request.requests, .min_vram = request.min_vram}, pid, in_use);
  request.in_use = mapped(in_use, [&](std::size_t gpu) { return inventory.gpus[gpu].id; });
}

}  // namespace gpuslot
