#include "policy/tree.hpp"

#include <set>

#include "sys/lists.hpp"

namespace gpuslot {
namespace {

/// Forged leases can form a circle.
constexpr int deepest_nesting = 16;

uid_t member_behind(const Lease& lease) { return lease.holder.uid == 0 ? lease.nesting.member : lease.holder.uid; }

bool is_named_by(const Lease& job, const Lease& lease, const std::string& id) {
  return !job.damaged && job.id == id && job.id != lease.id &&
         (job.holder.uid == 0 || job.holder.uid == member_behind(lease));
}

}  // namespace

bool is_inside(const Lease& inner, const Lease& outer, const Leases& leases) {
  const Lease* at = &inner;
  for (int depth = 0; depth < deepest_nesting && !at->nesting.parent.empty() && !is_same_lease(inner, outer); ++depth) {
    if (is_named_by(outer, *at, at->nesting.parent) || is_named_by(outer, *at, at->nesting.root)) return true;
    const auto parent =
        std::ranges::find_if(leases, [&](const Lease& job) { return is_named_by(job, *at, at->nesting.parent); });
    if (parent == leases.end()) break;
    at = &*parent;
  }
  return false;
}

Nesting nesting_in(const Lease& job) {
  const Nesting& around = job.nesting;
  return {job.id, around.root.empty() ? job.id : around.root, member_behind(job),
          job.standby                 ? ""
          : around.counted_in.empty() ? job.id
                                      : around.counted_in};
}

HolderKey holder_key(const Lease& lease, const Leases& leases) {
  const std::string& root = lease.nesting.root;
  if (root.empty()) return {lease.id, lease.holder.uid};
  const auto job = std::ranges::find_if(leases, [&](const Lease& each) { return is_named_by(each, lease, root); });
  return {root, job == leases.end() ? member_behind(lease) : job->holder.uid};
}

bool is_idle_standby(const Lease& lease, const Leases& leases) {
  return lease.standby &&
         std::ranges::none_of(leases, [&](const Lease& other) { return is_inside(other, lease, leases); });
}

const Lease* rightful_holder(const Inventory& inventory, const Lease& lease, std::size_t gpu, const Leases& leases) {
  const auto slots = inventory.slots_of({gpu});
  unsigned shares = slots.empty() ? 1 : slots[0]->shares;
  std::set<HolderKey> earlier;
  const Lease* found = nullptr;
  for (const Lease& other : leases) {
    if (other.holder.uid == lease.holder.uid || other.written_ns > lease.written_ns || other.damaged ||
        are_cotenants(lease.needs, other.needs) || holder_key(other, leases) == holder_key(lease, leases) ||
        is_inside(other, lease, leases) || !contains(held_gpus(inventory, other), gpu)) {
      continue;
    }
    earlier.insert(holder_key(other, leases));
    shares = std::max(shares, other.held.shares);  // the slot may have had more when both were granted
    found = &other;
  }
  return earlier.size() >= shares ? found : nullptr;
}

}  // namespace gpuslot
