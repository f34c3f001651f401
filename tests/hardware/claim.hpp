// Which GPUs the suite may put to work: those that nobody else has, uses or is promised.
#pragma once

#include "inventory/inventory.hpp"
#include "leases/table.hpp"

namespace gpuslot::suite {

/// Where gpuslot is set up, holds each of its free slots as a probe does. For root, that leaves no line in its log.
class HostLeases {
 public:
  HostLeases();
  HostLeases(const HostLeases&) = delete;
  HostLeases& operator=(const HostLeases&) = delete;
  ~HostLeases();

  /// Why the host's gpuslot does not let us have it, or "".
  [[nodiscard]] std::string refusal_of(const GpuId& gpu) const;

 private:
  std::optional<Lease> lease_;
  std::string refusal_;
};

/// Why this process cannot open it, or "".
std::string why_out_of_reach(const Gpu& gpu);

/// For each GPU of the inventory, why it is to be left alone, or "".
Strings reasons_to_leave_alone(const Inventory& inventory, const HostLeases& leases);

}  // namespace gpuslot::suite
