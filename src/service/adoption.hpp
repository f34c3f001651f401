// A service that a container's hook has started is adopted by that container's conmon. conmon does not exit while it
// has a child, and podman 5 waits for conmon. But conmon adopts no more once its container has ended, so a service that
// is started then is free of it.
#pragma once

#include <optional>

#include "sys/clock.hpp"

namespace gpuslot {

class Adoption {
 public:
  explicit Adoption(bool is_on_demand);

  /// Returns whether the service's parent is a conmon that has no other child left. Looks only when a look is due.
  bool keeps_conmon_waiting();
  /// Returns when the next look is due, or nullopt if no conmon has adopted the service.
  [[nodiscard]] std::optional<Duration> next_time() const { return next_look_; }

 private:
  std::optional<Duration> next_look_;
};

}  // namespace gpuslot
