#include "leases/job_search.hpp"

#include <algorithm>

#include "sys/lists.hpp"
#include "sys/process.hpp"
#include "sys/users.hpp"

namespace gpuslot {
namespace {

bool is_ours(const Lease& lease) { return lease.holder.uid == host_uid() || is_real_root(); }

const Lease* job_with_id(const Leases& leases, const std::string& id) {
  const auto job = std::ranges::find_if(leases, [&](const Lease& lease) {
    return lease.is_job() && (lease.id == id || (id.size() >= short_id_length && lease.id.starts_with(id))) &&
           is_ours(lease);
  });
  return job == leases.end() ? nullptr : &*job;
}

bool is_job_of(const Lease& lease, pid_t ancestor) {
  const auto is_ancestor = [&](const ProcessId& process) { return is_same_process(process, ancestor); };
  if (!lease.is_job() || !std::ranges::any_of(lease.holder.processes, is_ancestor)) return false;
  // Release 0.2 let `acquire` name a service manager.
  return (lease.holder.uid == 0 || is_ours(lease)) && !(lease.is_acquired() && is_service_manager(ancestor));
}

}  // namespace

const Lease* find_job(const Leases& leases, const std::vector<pid_t>& ancestors, const std::string& named) {
  if (ancestors.empty() || std::ranges::none_of(leases, &Lease::is_job)) return nullptr;
  if (const Lease* job = job_with_id(leases, named)) return job;
  for (const pid_t ancestor : ancestors) {
    // The newest first: a job's command can itself become `gpuslot run`.
    const auto job =
        std::find_if(leases.rbegin(), leases.rend(), [&](const Lease& lease) { return is_job_of(lease, ancestor); });
    if (job != leases.rend()) return &*job;
  }
  return job_with_id(leases, variable_of(ancestors.front(), job_variable));
}

bool runs_under(const Lease& lease, pid_t pid) {
  const auto cgroups = read_proc(pid, "cgroup");
  if (lease.damaged || !cgroups) return true;
  const std::vector<pid_t> ancestors = lineage(pid);
  return std::ranges::any_of(lease.holder.processes, [&](const ProcessId& holder) {
    if (contains(ancestors, holder.pid)) return true;
    // What `podman exec` starts is no descendant of the container's first process.
    return lease.holder.kind == HolderKind::container &&
           (read_proc(holder.pid, "cgroup") == cgroups || cgroups->find(lease.holder.container) != std::string::npos);
  });
}

bool is_service_manager(pid_t pid) { return pid == 1 || read_proc(pid, "comm") == "systemd"; }

}  // namespace gpuslot
