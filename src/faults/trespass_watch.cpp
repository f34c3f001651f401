#include "faults/trespass_watch.hpp"

#include "faults/examination.hpp"
#include "hardware/vendor.hpp"
#include "leases/job_search.hpp"
#include "sys/lists.hpp"
#include "sys/process.hpp"
#include "sys/users.hpp"

namespace gpuslot {
namespace {

constexpr Duration between_patrols = std::chrono::seconds(5);
/// Root's look takes a process, and a vendor's library is slow to start.
constexpr unsigned patrols_for_each_of_roots = 6;

/// The service notes what it finds, so nobody waits for its answer. Returns false if it is not listening.
bool have_root_look(const Lease& lease) {
  return attempt([&] {
           return ask_health_service({Examination::trespass, lease.id}, Duration(1)).has_value();
         })
      .value_or(true);
}

/// A rootless hook cannot tell whose a process is, so it leaves the note to root where it can.
void pass_on(const std::vector<Trespass>& found) {
  for (const Trespass& trespass : found) {
    const auto is_it = [&](const ForeignProcess& other) { return other.is_same(trespass.trespasser); };
    if (std::ranges::any_of(read_sightings(trespass.lease), is_it)) continue;
    if (trespass.trespasser.uid || !have_root_look(trespass.lease)) note_trespass(trespass);
  }
}

/// Those of the lease's GPUs that have foreign use.
Selection gpus_with_strangers(const Inventory& inventory, const Conditions& conditions, const Lease& lease) {
  return without(held_gpus(inventory, lease),
                 [&](std::size_t gpu) { return conditions[gpu].foreign_processes.empty(); });
}

bool has_no_strangers(const Conditions& conditions) {
  return std::ranges::all_of(conditions, [](const Condition& each) { return each.foreign_processes.empty(); });
}

}  // namespace

TrespassPatrol::TrespassPatrol(const Inventory& inventory, const Lease& lease) : inventory_(inventory), lease_(lease) {
  // A job's monitor looks for all that is inside it, and a worker with no job has nothing to lose.
  if (inventory.settings.health.foreign && lease.nesting.counted_in.empty() && !lease.standby)
    next_look_ = lease.since + between_patrols;
}

void TrespassPatrol::look_if_due() {
  if (!next_look_ || uptime() < *next_look_) return;
  attempt([&] { look(); });
  next_look_ = uptime() + between_patrols;
}

void TrespassPatrol::look() {
  const Selection gpus = held_gpus(inventory_, lease_);
  const auto needs_library = [&](std::size_t gpu) { return vendor_of(inventory_.gpus[gpu]).use_needs_library; };
  // With hidepid, a member sees nothing of other users' processes.
  if (looks_++ % patrols_for_each_of_roots == 0 && (std::ranges::any_of(gpus, needs_library) || !read_proc(1, "comm")))
    have_root_look(lease_);
  const UseSearch quick{.depth = UseSearch::Depth::compute};
  VendorUsage usage;
  const auto is_ours = [&](const GpuUse& use) { return runs_under(lease_, use.pid); };
  if (std::ranges::all_of(find_use(inventory_, gpus, quick, usage), is_ours)) return;
  pass_on(trespasses_in(inventory_, find_foreign_use(inventory_, gpus, quick)));
}

void TrespassWitness::follow_up(const Inventory& inventory, const Conditions& conditions, const Leases& leases) {
  if (has_no_strangers(conditions)) return;
  Selection gpus;
  for (const Lease& lease : leases) {
    for (const std::size_t gpu : gpus_with_strangers(inventory, conditions, lease)) {
      for (const pid_t pid : conditions[gpu].foreign_processes) {
        if (seen_.emplace(lease.id, pid).second) add_once(gpus, gpu);
      }
    }
  }
  attempt([&] { pass_on(trespasses_in(inventory, find_foreign_use(inventory, gpus, full_search()))); });
}

ForeignProcesses present_trespassers(const Inventory& inventory, const Conditions& conditions, const Leases& leases) {
  if (has_no_strangers(conditions)) return {};
  Selection gpus;
  for (const Lease& lease : leases) {
    for (const std::size_t gpu : gpus_with_strangers(inventory, conditions, lease)) add_once(gpus, gpu);
  }
  std::map<pid_t, std::pair<ForeignProcess, Selection>> found;
  const auto add = [&](const ForeignProcess& process, std::size_t gpu) {
    add_once(found.try_emplace(process.process.pid, process, Selection{}).first->second.second, gpu);
  };
  for (const Trespass& trespass : look_for_trespass(inventory, gpus)) {
    for (const std::size_t gpu : inventory.find(trespass.trespasser.gpus)) add(trespass.trespasser, gpu);
  }
  // Another user's graphics use shows only to root, who may have noted it.
  for (const Lease& lease : leases) {
    for (const ForeignProcess& process : read_sightings(lease)) {
      for (const std::size_t gpu : gpus_with_strangers(inventory, conditions, lease)) {
        if (contains(conditions[gpu].foreign_processes, process.process.pid) && is_alive(process.process))
          add(process, gpu);
      }
    }
  }
  return mapped(found, [&](const auto& each) { return on_gpus(each.second.first, inventory, each.second.second); });
}

}  // namespace gpuslot
