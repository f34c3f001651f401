// The front end for containers, which precreate and prestart have in common.
#pragma once

#include "hooks/oci.hpp"
#include "leases/acquire.hpp"

namespace gpuslot {

struct ContainerRequest {
  Holder holder;
  std::optional<Duration> wait;
  std::string starting_lease;          ///< the one that precreate took
  std::function<pid_t()> find_podman;  ///< asked only if the container has to wait; 0 for none
  /// May throw: a container that cannot start is better refused now than after the wait.
  std::function<void()> before_waiting;
  bool announce = false;
  std::optional<ProcessId> watcher;
};

/// Works out the container's job and allocation from the hook's ancestors, and takes its lease.
Acquired acquire_for_container(const Table& table, StoredInventory stored, const ContainerConfig& config,
                               const ContainerRequest& container);

}  // namespace gpuslot
