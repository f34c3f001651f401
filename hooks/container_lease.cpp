#include "hooks/container_lease.hpp"

#include "hooks/podman.hpp"
#include "observe/observe.hpp"
#include "schedulers/allocation.hpp"
#include "sys/process.hpp"

namespace gpuslot {

Acquired acquire_for_container(const Table& table, StoredInventory stored, const ContainerConfig& config,
                               const ContainerRequest& container) {
  LeaseRequest request = new_request(container.holder, {config.requests}, container.wait);
  request.starting_lease = container.starting_lease;
  request.watcher = container.watcher;
  const std::vector<pid_t> ancestors = lineage(getppid());
  // precreate has kept to the allocation already, and left exact GPUs as the requests.
  if (container.starting_lease.empty())
    request.needs.allocation = find_allocation_in_job(ancestors, stored.inventory, config.job);
  PodmanWatch podman;
  FrontEnd front_end = front_end_for(table, {.may_note = true}, ancestors, config.job);
  front_end.announce = container.announce;
  overlook_cotenants(request.needs.allocation, front_end);
  front_end.before_waiting = [&] {
    if (container.before_waiting) container.before_waiting();
    return podman.start(container.find_podman(), config.has_terminal);
  };
  front_end.after_sleeping = [&] { podman.check_terminal(); };
  return acquire(table, std::move(stored), std::move(request), front_end);
}

}  // namespace gpuslot
