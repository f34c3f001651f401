// Whether a process belongs to a lease. Joining a job, foreign use, trespass and termination all go by tie_between.
#pragma once

#include "policy/lease.hpp"

namespace gpuslot {

/// What ties a process to a lease. Each value is surer than those before it.
enum class Tie {
  none,
  possible,  ///< the process may be an orphan of a holder that has no cgroup
  unknown,   ///< /proc hides the process
  /// The lease has no cgroup, and the process or an ancestor is the lease's user's and has the lease's id in
  /// GPUSLOT_JOB. Or the process is in a container of root's that names the job.
  variable,
  cgroup,
  descent,  ///< the process is, or descends from, a process that the lease names
};

/// The process name of a detached job's `run`. The submitting job adopts that `run` as an orphan, but has no claim on
/// the `run` or on what the `run` starts.
constexpr const char* detached_run_name = "gpuslot -d";
bool is_detached_run(pid_t pid);

/// A process that may belong to a lease, with what has been read of it from /proc so far.
class Candidate {
 public:
  /// Reading a process's variables can block for as long as that process likes, so the service's loop passes false for
  /// `reads_variables`.
  explicit Candidate(pid_t process, bool reads_variables = true);

  /// Returns the process itself, and then its ancestors.
  const std::vector<pid_t>& ancestors() const;

  const pid_t pid;
  const bool may_read_variables;
  const std::optional<std::string> cgroups;  ///< the text of /proc/PID/cgroup

 private:
  mutable std::optional<std::vector<pid_t>> ancestors_;
};

Tie tie_between(const Lease& lease, const Candidate& process);

/// Returns whether a process's use of a GPU comes under this lease. Returns true if /proc hides the process.
inline bool runs_under(const Lease& lease, pid_t pid) { return tie_between(lease, Candidate(pid)) >= Tie::unknown; }

/// Returns the ids of the jobs that a process of `user` may join, in this order: the job `named`, the jobs among the
/// process's ancestors from the nearest on, the job `inherited` from its environment, and the jobs whose cgroup it is
/// in.
/// Root may join any job. Other users may join their own, and a job that root has taken for an ancestor of the process.
Strings jobs_around(const Leases& leases, const Candidate& process, uid_t user, const std::string& named,
                    const std::string& inherited);

/// Returns the first job that jobs_around finds for the calling process, or null.
const Lease* own_job(const Leases& leases, const std::string& named = "");

/// Returns the path of the lease's cgroup. Returns "" if the lease has no cgroup, or if the cgroup has gone, since the
/// path may then be another cgroup's.
std::string cgroup_of(const Lease& lease);

/// Returns the real user of a process, or nullopt if /proc hides the process or our user namespace does not map its
/// user.
std::optional<uid_t> user_of_process(pid_t pid);

}  // namespace gpuslot
