// The front end for containers, which precreate and prestart have in common.
#pragma once

#include "grants/acquire.hpp"
#include "hooks/oci.hpp"

namespace gpuslot {

struct ContainerRequest {
  Holder holder;
  std::optional<Duration> wait;
  std::string starting_lease;          ///< the one that precreate took
  std::function<pid_t()> find_podman;  ///< asked only if the container has to wait; 0 for none
  /// May throw: a container that cannot start is better refused now than after the wait.
  std::function<void()> before_waiting;
  bool announce = false;
};

/// The hook's ancestors tell the container's job and allocation.
Acquired acquire_for_container(const Table& table, StoredInventory stored, const ContainerConfig& config,
                               const ContainerRequest& container);

}  // namespace gpuslot
