#include "leases/overview.hpp"

#include <algorithm>

#include "sys/lists.hpp"

namespace gpuslot {
namespace {

/// Where /proc cannot tell, the process gets the benefit of the doubt: the GPU has a holder that it may belong to.
bool runs_under(const Claim& lease, pid_t pid) {
  const auto cgroups = read_proc(pid, "cgroup");
  if (lease.damaged || !cgroups) return true;
  const std::vector<pid_t> ancestors = lineage(pid);
  return std::ranges::any_of(lease.processes, [&](const ProcessId& holder) {
    if (contains(ancestors, holder.pid)) return true;
    // What `podman exec` starts is no descendant of the container's first process.
    return lease.kind == Kind::container &&
           (read_proc(holder.pid, "cgroup") == cgroups || cgroups->find(lease.container) != std::string::npos);
  });
}

}  // namespace

Rooms leased_rooms(const Inventory& inventory, const std::vector<Claim>& leases) {
  Rooms rooms = idle_rooms(inventory);
  std::set<std::pair<std::size_t, std::string>> counted;
  for (const Claim& lease : leases) {
    const bool exclusive = lease.damaged || lease.kind == Kind::probe;
    for (const std::size_t gpu : held_gpus(inventory, lease)) {
      if (counted.emplace(gpu, lease.holder_id()).second) rooms[gpu].holders += 1;
      if (exclusive) rooms[gpu].holders = std::max(rooms[gpu].holders, rooms[gpu].shares);
    }
  }
  return rooms;
}

Overview::Overview(const Inventory& inventory, const Claims& claims, Detail detail, const Sightings& sightings)
    : inventory_(inventory), holders_(inventory.gpus.size()), rooms_(leased_rooms(inventory, claims.leases)) {
  for (const Claim& lease : claims.leases) {
    for (const std::size_t gpu : held_gpus(inventory, lease)) holders_[gpu].push_back(&lease);
  }
  const auto search =
      mapped(rooms_, [&](const Room& room) { return detail == Detail::to_show ? room.shares > 0 : room.has_room(); });
  conditions_ = survey(inventory, search, sightings, [&](std::size_t gpu, pid_t pid) {
    return std::ranges::any_of(holders_[gpu], [&](const Claim* lease) { return runs_under(*lease, pid); });
  });
  for (std::size_t gpu = 0; gpu < rooms_.size(); ++gpu) rooms_[gpu].usable = conditions_[gpu].state == State::free;
}

SlotStatus Overview::status(const Slot& slot) const {
  SlotStatus status;
  for (const std::size_t gpu : slot.gpus) {
    for (const Claim* lease : holders_[gpu]) add_once(status.holders, lease);
    if (conditions_[gpu].state > status.state) {
      status.state = conditions_[gpu].state;
      status.reason = conditions_[gpu].reason;
    }
  }
  if (status.state == State::free && !status.holders.empty()) status.state = State::leased;
  return status;
}

std::string Overview::obstacles(const Selection& candidates) const {
  constexpr std::size_t most_named = 4;
  Strings parts;
  for (const Slot* slot : inventory_.slots_of(candidates)) {
    const SlotStatus found = status(*slot);
    if (found.state == State::free) continue;
    std::string part = inventory_.describe(slot->gpus);
    if (found.state == State::leased) {
      const Claim& holder = *found.holders.front();
      part += holder.damaged ? " may be held by " + holder.holder()
                             : " has been held by " + holder.holder() + " of " + user_name(holder.uid) + " for " +
                                   format_duration(uptime() - holder.since);
    } else {
      part += " is " + state_name(found.state);
      if (!found.reason.empty())
        part += ": " + found.reason.substr(0, std::min<std::size_t>(found.reason.find('\n'), 200));
    }
    parts.push_back(std::move(part));
  }
  if (parts.size() > most_named) {
    const std::size_t more = parts.size() - most_named;
    parts.resize(most_named);
    parts.push_back(std::to_string(more) + " more are not free");
  }
  return parts.empty() ? "requests that came earlier are served first" : join(parts, "; ");
}

}  // namespace gpuslot
