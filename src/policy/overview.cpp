#include "policy/overview.hpp"

#include <algorithm>

#include "sys/lists.hpp"

namespace gpuslot {

Overview::Overview(const Inventory& inventory, const Conditions& conditions, const Leases& leases)
    : inventory_(inventory), conditions_(conditions), holders_(inventory.gpus.size()) {
  for (const Lease& lease : leases) {
    for (const std::size_t gpu : held_gpus(inventory, lease)) holders_[gpu].push_back(&lease);
  }
}

SlotStatus Overview::status(const Slot& slot) const {
  SlotStatus status;
  for (const std::size_t gpu : slot.gpus) {
    for (const Lease* lease : holders_[gpu]) add_once(status.holders, lease);
    if (conditions_[gpu].state > status.state) {
      status.state = conditions_[gpu].state;
      status.reason = conditions_[gpu].reason;
      status.since = conditions_[gpu].since;
    }
  }
  if (status.state == State::free && !status.holders.empty()) status.state = State::leased;
  return status;
}

std::string Overview::obstacles(const Selection& candidates,
                                const std::function<std::string(const Lease&)>& held_by) const {
  constexpr std::size_t most_named = 4;
  Strings parts;
  std::size_t more = 0;
  for (const Slot* slot : inventory_.slots_of(candidates)) {
    const SlotStatus found = status(*slot);
    if (found.state == State::free) continue;
    const std::string name = inventory_.describe(slot->gpus);
    if (parts.size() == most_named) {
      ++more;
    } else if (found.state != State::leased) {
      const std::string reason = found.reason.substr(0, std::min<std::size_t>(found.reason.find('\n'), 200));
      parts.push_back(fmt::format("{} is {}{}{}", name, state_name(found.state), reason.empty() ? "" : ": ", reason));
    } else {
      const Lease& lease = *found.holders.front();
      parts.push_back(fmt::format("{} has been held by {}{}", name, lease.describe(), held_by ? held_by(lease) : ""));
    }
  }
  if (more > 0) parts.push_back(fmt::format("{} more are not free", more));
  return join(parts, "; ");
}

}  // namespace gpuslot
