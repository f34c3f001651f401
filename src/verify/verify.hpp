// Proves on the host's own hardware that each slot works and is isolated.
#pragma once

#include "verify/judge.hpp"

namespace gpuslot {

struct SlotReport {
  std::string slot;
  std::string gpus;
  std::string model;
  Judgement driver;     ///< a fenced process can use the slot's GPUs
  Judgement fence;      ///< a fenced process can reach no other GPU
  Judgement variables;  ///< the variables select the slot's GPUs behind the fence, on the host, and as indices
  Judgement container;  ///< the three checks above, in a container

  [[nodiscard]] bool passed() const;
};

struct HostReport {
  Variables versions;          ///< of the kernel, the drivers, the runtimes and podman
  std::string container_user;  ///< "" if there is no podman
  std::vector<SlotReport> slots;

  [[nodiscard]] bool passed() const;
};

/// Leases and checks each of `slots` in turn, or every slot if `slots` is empty. A slot that is not idle is left
/// unchecked. Ends within a minute, and needs root.
HostReport verify_host(const Strings& slots, const std::string& user);

}  // namespace gpuslot
