#include "leases/job_search.hpp"

#include <algorithm>

#include "leases/trust.hpp"
#include "sys/lists.hpp"
#include "sys/process.hpp"
#include "sys/users.hpp"

namespace gpuslot {
namespace {

/// Any member can copy an id, so for root its own job comes first, and then the one that was written first.
const Lease* job_with_id(const std::vector<const Lease*>& jobs, const std::string& id) {
  const Lease* found = nullptr;
  const auto rank = [](const Lease* job) { return std::pair(job->holder.uid != host_uid(), job->written_ns); };
  for (const Lease* job : jobs) {
    const bool matches = id.size() >= short_id_length && job->id.starts_with(id) && may_end(job->holder);
    if (matches && (found == nullptr || rank(job) < rank(found))) found = job;
  }
  return found;
}

bool is_job_of(const Lease& job, pid_t ancestor) {
  return std::ranges::any_of(job.holder.processes.all(), [&](const ProcessId& process) {
    // Our own word is good for any process, such as the script of root's that has run us.
    return process.pid == ancestor && ancestor != 1 &&
           (job.holder.uid == host_uid() ? is_surely_alive(process)
                                         : process_of_user(process, job.holder.uid).has_value());
  });
}

}  // namespace

const Lease* find_job(const Leases& leases, const std::vector<pid_t>& ancestors, const std::string& named, Jobs which) {
  // The newest first: a job's command can itself become `gpuslot run`.
  std::vector<const Lease*> jobs;
  for (const Lease& lease : leases) {
    if (lease.is_job() && (lease.holder.uid == 0 || may_end(lease.holder)) &&
        (which == Jobs::all || is_alive(lease.holder.processes.main)))
      jobs.insert(jobs.begin(), &lease);
  }
  if (ancestors.empty() || jobs.empty()) return nullptr;
  if (const Lease* job = job_with_id(jobs, named)) return job;
  for (const pid_t ancestor : ancestors) {
    const auto job = std::ranges::find_if(jobs, [&](const Lease* each) { return is_job_of(*each, ancestor); });
    if (job != jobs.end()) return *job;
  }
  if (const Lease* job = job_with_id(jobs, variable_of(ancestors.front(), job_variable))) return job;
  const auto job =
      std::ranges::find_if(jobs, [&](const Lease* each) { return is_in_cgroup(ancestors.front(), each->cgroup); });
  return job == jobs.end() ? nullptr : *job;
}

bool runs_under(const Lease& lease, pid_t pid) {
  const auto cgroups = read_proc(pid, "cgroup");
  if (lease.damaged || !cgroups || is_in_cgroup(pid, lease.cgroup)) return true;
  const Holder& holder = lease.holder;
  // What `podman exec` starts is no descendant of the container's first process.
  if (holder.kind == HolderKind::container && (read_proc(holder.processes.main.pid, "cgroup") == cgroups ||
                                               cgroups->find(holder.container) != std::string::npos))
    return true;
  return overlap(lineage(pid), mapped(holder.processes.all(), std::mem_fn(&ProcessId::pid)));
}

}  // namespace gpuslot
