// The inventory, the leases and the GPUs' health, put together.
#pragma once

#include "health/condition.hpp"
#include "leases/picker.hpp"
#include "leases/table.hpp"

namespace gpuslot {

struct SlotStatus {
  State state = State::free;
  std::string reason;
  std::vector<const Claim*> holders;
};

/// Refers to the inventory and the claims that it is made from.
class Overview {
 public:
  enum class Detail {
    to_pick,  ///< does not look for foreign use on a GPU that is full anyway
    to_show,
  };
  Overview(const Inventory& inventory, const Claims& claims, Detail detail, const Sightings& sightings = {});

  [[nodiscard]] const Rooms& rooms() const { return rooms_; }
  [[nodiscard]] const Condition& condition(std::size_t gpu) const { return conditions_[gpu]; }
  [[nodiscard]] const std::vector<const Claim*>& holders(std::size_t gpu) const { return holders_[gpu]; }
  [[nodiscard]] SlotStatus status(const Slot& slot) const;
  /// What stands between a request and these GPUs, for a message.
  [[nodiscard]] std::string obstacles(const Selection& candidates) const;

 private:
  const Inventory& inventory_;
  std::vector<std::vector<const Claim*>> holders_;
  std::vector<Condition> conditions_;
  Rooms rooms_;
};

/// The idle host with the leases counted in.
Rooms leased_rooms(const Inventory& inventory, const std::vector<Claim>& leases);

}  // namespace gpuslot
