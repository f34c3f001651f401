#include "jobs/own_gpus.hpp"

#include "confine/membership.hpp"
#include "observe/observe.hpp"
#include "schedulers/allocation.hpp"
#include "sys/error.hpp"
#include "sys/lists.hpp"
#include "sys/process.hpp"

namespace gpuslot {
namespace {

/// Numbers the GPUs as a program in this job sees them. Where gpuslot's variables list UUIDs or the host's indices, the
/// GPUs are in slot order. Where they count from 0, the GPUs are in the driver's order.
std::vector<NumberedGpu> number_gpus(const Inventory& inventory, const Selection& gpus, Environment ours) {
  std::vector<NumberedGpu> numbered;
  for (const Vendor& vendor : vendors()) {
    Selection theirs = without(
        gpus, [&](std::size_t gpu) { return inventory.gpus[gpu].vendor != vendor.name || inventory.gpus[gpu].npu; });
    const char* given = std::getenv(vendor.selector.c_str());
    if (given == nullptr || ours[vendor.selector] != given || given == first_indices(theirs.size())) {
      std::ranges::stable_sort(theirs, {}, [&](std::size_t gpu) { return inventory.gpus[gpu].host_index; });
    }
    for (std::size_t index = 0; index < theirs.size(); ++index) {
      const Gpu& gpu = inventory.gpus[theirs[index]];
      numbered.push_back({gpu.arch.empty() ? gpu.vendor : gpu.arch, index});
    }
  }
  return numbered;
}

}  // namespace

OwnGpus own_gpus() {
  Inventory stored = load_inventory();
  const std::vector<pid_t> ancestors = lineage(getpid());
  const auto allocation = find_allocation_in_job(ancestors, stored);
  const Leases leases = live_leases();
  const Lease* job = own_job(leases);
  if (job == nullptr && !allocation) {
    throw Error("this is in no job that has GPUs from a scheduler or gpuslot. To take one: gpuslot run -- COMMAND");
  }
  if (job != nullptr && job->selectors) stored.settings.selectors = *job->selectors;
  Selection gpus = stored.offered();
  std::erase_if(gpus, [&](std::size_t gpu) {
    return (job != nullptr && !contains(stored.find(job->held.gpus), gpu)) ||
           (allocation && !contains(stored.find(allocation->gpus), gpu));
  });
  if (gpus.empty()) throw Error("this job has been given no slot's GPU", "ask the scheduler for one", Exit::never);
  const bool is_fenced = job != nullptr && is_in_cgroup(getpid(), job->cgroup) && job->isolation == Isolation::fenced &&
                         gpus.size() == job->held.gpus.size();
  OwnGpus described{describe_gpus(as_observed(stored, observe_conditions(stored, {}, {})), gpus, is_fenced)};
  described.numbered = number_gpus(stored, gpus, described.variables);
  described.gpus = mapped(gpus, [&](std::size_t gpu) { return stored.gpus[gpu]; });
  if (std::ranges::all_of(described.gpus, &Gpu::vfio)) {
    MachineSize& size = described.machine.emplace(machine_size(stored, gpus));
    // A fenced job's limit must cover QEMU itself too.
    if (job != nullptr && job->isolation != Isolation::none && limits(stored, gpus).memory != 0)
      size.memory -= std::min<std::uint64_t>(size.memory / 2, 512 * mebibyte);
  }
  if (job != nullptr && job->needs.vram != 0) described.variables[vram_variable] = std::to_string(job->needs.vram);
  described.variables["GPUSLOT_NODES"] = join(described.nodes, ",");
  return described;
}

}  // namespace gpuslot
