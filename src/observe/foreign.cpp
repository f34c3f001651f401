#include "observe/foreign.hpp"

#include "confine/membership.hpp"
#include "leases/table.hpp"
#include "policy/tree.hpp"
#include "sys/error.hpp"
#include "sys/lists.hpp"
#include "sys/process.hpp"
#include "sys/users.hpp"

namespace gpuslot {
namespace {

/// Returns whether a lease covers this use. A holder inside a job may use all of that job's GPUs, and an operator's
/// probe may touch any GPU.
bool is_under_a_lease(const Inventory& inventory, const Leases& leases, const GpuUse& use) {
  return std::ranges::any_of(leases, [&](const Lease& lease) {
    const auto gives_it = [&](const Lease& other) {
      return (&other == &lease || is_inside(lease, other, leases)) && contains(held_gpus(inventory, other), use.gpu);
    };
    const bool is_probe = lease.holder.kind == HolderKind::probe && lease.holder.uid == 0;
    return (is_probe || std::ranges::any_of(leases, gives_it)) && runs_under(lease, use.pid);
  });
}

}  // namespace

ForeignUse find_foreign_use(const Inventory& inventory, const Selection& gpus, const UseSearch& search) {
  if (!inventory.settings.health.foreign || gpus.empty() || !shares_pids_with_drivers()) return {};
  const Leases before = live_leases();
  VendorUsage usage;
  std::vector<GpuUse> uses = find_use(inventory, gpus, search, usage);
  std::erase_if(uses, [&](const GpuUse& use) { return is_under_a_lease(inventory, before, use); });
  if (uses.empty()) return {};
  const Leases after = live_leases();
  std::map<pid_t, Selection> used;
  for (const GpuUse& use : uses) {
    if (!is_under_a_lease(inventory, after, use)) add_once(used[use.pid], use.gpu);
  }
  ForeignUse found{.leases = without(after, [&](const Lease& lease) {
                     return std::ranges::none_of(before, [&](const Lease& old) { return old.id == lease.id; });
                   })};
  for (const auto& [pid, theirs] : used) {
    auto process = name_process(pid);
    if (process) found.processes.push_back(on_gpus(std::move(*process), inventory, theirs));
  }
  return found;
}

std::optional<ForeignProcess> name_process(pid_t pid) {
  const auto id = attempt("name a process", [&] { return identify(pid); });
  if (!id) return std::nullopt;
  ForeignProcess named{*id, user_of_process(pid), read_proc(pid, "comm").value_or("?")};
  return is_alive(*id) && !is_ending(pid) ? std::optional(std::move(named)) : std::nullopt;
}

ForeignProcess on_gpus(ForeignProcess process, const Inventory& inventory, const Selection& gpus) {
  process.slots = mapped(inventory.slots_of(gpus), [](const Slot* slot) { return slot->name; });
  process.gpus = mapped(gpus, [&](std::size_t gpu) { return inventory.gpus[gpu].id; });
  return process;
}

}  // namespace gpuslot
