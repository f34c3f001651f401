// Proves on the host's own hardware that each slot works and is isolated.
#pragma once

#include "verify/judge.hpp"

namespace gpuslot {

struct SlotReport {
  std::string slot;
  std::string gpus;
  std::string model;
  Judgement driver;     ///< a fenced process can use the slot's GPUs
  Judgement fence;      ///< and no other
  Judgement variables;  ///< ours select the same GPUs: behind the fence, on the host, and as indices
  Judgement container;  ///< the same, in a container

  [[nodiscard]] bool passed() const;
};

struct HostReport {
  Variables versions;          ///< of the kernel, the drivers, the runtimes and podman
  std::string container_user;  ///< "" if there is no podman
  std::vector<SlotReport> slots;

  [[nodiscard]] bool passed() const;
};

/// For root. It takes each of these slots in turn if it is idle, or every slot, and ends within a minute.
HostReport verify_host(const Strings& slots, const std::string& user);

}  // namespace gpuslot
