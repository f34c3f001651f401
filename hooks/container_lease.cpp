#include "hooks/container_lease.hpp"

#include "hooks/podman.hpp"
#include "sys/process.hpp"

namespace gpuslot {

Acquired acquire_for_container(const Table& table, StoredInventory stored, const ContainerConfig& config,
                               const ContainerRequest& container) {
  LeaseRequest request = new_request(container.holder, {config.requests}, container.wait);
  request.starting_lease = container.starting_lease;
  PodmanWatch podman;
  FrontEnd front_end{.ancestors = lineage(getppid()),
                     .named_job = config.job,
                     .search = {.may_note = true},
                     .announce = container.announce};
  front_end.before_waiting = [&] {
    if (container.before_waiting) container.before_waiting();
    return podman.start(container.find_podman(), config.has_terminal);
  };
  front_end.after_sleeping = [&] { podman.check_terminal(); };
  return acquire(table, std::move(stored), std::move(request), front_end);
}

}  // namespace gpuslot
