#include "faults/trespass_watch.hpp"

#include "client/connection.hpp"
#include "confine/membership.hpp"
#include "hardware/vendor.hpp"
#include "leases/foreign_spells.hpp"
#include "leases/table.hpp"
#include "leases/trespassers.hpp"
#include "sys/lists.hpp"
#include "sys/process.hpp"
#include "sys/users.hpp"

namespace gpuslot {
namespace {

/// Returns those of the lease's GPUs that have foreign use.
Selection gpus_with_trespassers(const Inventory& inventory, const Conditions& conditions, const Lease& lease) {
  return without(held_gpus(inventory, lease),
                 [&](std::size_t gpu) { return conditions[gpu].foreign_processes.empty(); });
}

/// Returns the GPUs that nobody holds, and that have foreign use which is not in the log.
Selection free_gpus_with_news(const Inventory& inventory, const Conditions& conditions, const Leases& leases) {
  const std::vector<pid_t> logged =
      mapped(read_foreign_spells(), [](const ForeignSpell& spell) { return spell.user.process.pid; });
  return without(inventory.offered(), [&](std::size_t gpu) {
    const auto holds_it = [&](const Lease& lease) { return contains(held_gpus(inventory, lease), gpu); };
    const auto is_logged = [&](pid_t pid) { return contains(logged, pid); };
    return std::ranges::all_of(conditions[gpu].foreign_processes, is_logged) || std::ranges::any_of(leases, holds_it);
  });
}

bool has_no_foreign_use(const Conditions& conditions) {
  return std::ranges::all_of(conditions, [](const Condition& each) { return each.foreign_processes.empty(); });
}

}  // namespace

void TrespassWitness::follow_up(const Inventory& inventory, const Conditions& conditions, const Leases& leases) {
  if (has_no_foreign_use(conditions)) return;
  Selection gpus;
  for (const Lease& lease : leases) {
    for (const std::size_t gpu : gpus_with_trespassers(inventory, conditions, lease)) {
      for (const pid_t pid : conditions[gpu].foreign_processes) {
        if (seen_.emplace(lease.id, pid).second) add_once(gpus, gpu);
      }
    }
  }
  for (const std::size_t gpu : free_gpus_with_news(inventory, conditions, leases)) {
    for (const pid_t pid : conditions[gpu].foreign_processes) {
      if (seen_.emplace("", pid).second) add_once(gpus, gpu);
    }
  }
  if (!gpus.empty()) attempt("look for foreign use", [&] { look_for_foreign_use(inventory, gpus); });
}

ForeignProcesses present_trespassers(const Inventory& inventory, const Conditions& conditions, const Leases& leases) {
  if (has_no_foreign_use(conditions)) return {};
  Selection gpus;
  for (const Lease& lease : leases) {
    for (const std::size_t gpu : gpus_with_trespassers(inventory, conditions, lease)) add_once(gpus, gpu);
  }
  std::map<pid_t, std::pair<ForeignProcess, Selection>> found;
  const auto add = [&](const ForeignProcess& process, std::size_t gpu) {
    add_once(found.try_emplace(process.process.pid, process, Selection{}).first->second.second, gpu);
  };
  bool is_news = !free_gpus_with_news(inventory, conditions, leases).empty();
  for (const Trespass& trespass : look_for_foreign_use(inventory, gpus)) {
    const auto is_it = [&](const ForeignProcess& other) { return other.is_same(trespass.trespasser); };
    is_news = is_news || std::ranges::none_of(noted_trespassers(trespass.lease), is_it);
    for (const std::size_t gpu : inventory.find(trespass.trespasser.gpus)) add(trespass.trespasser, gpu);
  }
  if (is_news) sync_with_service(true);
  // Another user's graphics use shows only to root, who may have noted it.
  for (const Lease& lease : leases) {
    for (const ForeignProcess& process : noted_trespassers(lease)) {
      for (const std::size_t gpu : gpus_with_trespassers(inventory, conditions, lease)) {
        if (contains(conditions[gpu].foreign_processes, process.process.pid) && is_alive(process.process))
          add(process, gpu);
      }
    }
  }
  return mapped(found, [&](const auto& each) { return on_gpus(each.second.first, inventory, each.second.second); });
}

}  // namespace gpuslot
