#include "policy/tree.hpp"

#include <set>

#include "sys/lists.hpp"

namespace gpuslot {
namespace {

/// The walk up the tree needs a bound, since ids that are used again can form a cycle.
constexpr int deepest_nesting = 16;

uid_t member_behind(const Lease& lease) { return lease.holder.uid == 0 ? lease.nesting.member : lease.holder.uid; }

bool is_named_by(const Lease& job, const Lease& lease, const std::string& id) {
  return job.id == id && job.id != lease.id && (job.holder.uid == 0 || job.holder.uid == member_behind(lease));
}

}  // namespace

bool is_inside(const Lease& inner, const Lease& outer, const Leases& leases) {
  const Lease* at = &inner;
  for (int depth = 0; depth < deepest_nesting && !at->nesting.parent.empty() && inner.id != outer.id; ++depth) {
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
  Nesting nesting{job.id, around.root.empty() ? job.id : around.root, member_behind(job), ""};
  if (!job.standby) nesting.counted_in = around.counted_in.empty() ? job.id : around.counted_in;
  return nesting;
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

}  // namespace gpuslot
