// The inventory, the leases and the GPUs' conditions, put together slot by slot.
#pragma once

#include <functional>

#include "policy/capacity.hpp"
#include "policy/lease.hpp"

namespace gpuslot {

struct SlotStatus {
  State state = State::free;
  std::string reason;
  std::vector<const Lease*> holders;
  std::optional<Duration> since;  ///< as in Condition
};

/// Keeps references to the constructor's arguments, which must outlive the overview.
class Overview {
 public:
  Overview(const Inventory& inventory, const Conditions& conditions, const Leases& leases);

  [[nodiscard]] const std::vector<const Lease*>& holders(std::size_t gpu) const { return holders_[gpu]; }
  [[nodiscard]] SlotStatus status(const Slot& slot) const;
  /// Describes what keeps a request from these GPUs, for a message. `held_by` gives the text that follows "slot1 has
  /// been held by job 7".
  [[nodiscard]] std::string obstacles(const Selection& candidates,
                                      const std::function<std::string(const Lease&)>& held_by = {}) const;

 private:
  const Inventory& inventory_;
  const Conditions& conditions_;
  std::vector<std::vector<const Lease*>> holders_;
};

}  // namespace gpuslot
