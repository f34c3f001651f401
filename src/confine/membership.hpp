// Whether a process belongs to a lease. Joining a job, foreign use, trespass and termination all go by tie_between.
#pragma once

#include "policy/lease.hpp"

namespace gpuslot {

/// What ties a process to a lease. A later value is the surer.
enum class Tie {
  none,
  possible,  ///< it may be an orphan of a holder that has no cgroup
  unknown,   ///< /proc hides it
  variable,  ///< the lease has no cgroup, and a process of its user's has its id in GPUSLOT_JOB; or it is in a
             ///< container of root's that names the job
  cgroup,
  descent,  ///< it is, or descends from, a process that the lease names
};

/// The name of the `run` of a detached job. The job that has submitted it adopts it as an orphan, but has no claim on
/// it or on what it starts.
constexpr const char* detached_run_name = "gpuslot -d";
bool is_detached_run(pid_t pid);

/// A process, with what has been read of it so far.
class Candidate {
 public:
  /// Reading a process's variables can block for as long as that process likes, so the service's loop does without.
  explicit Candidate(pid_t process, bool reads_variables = true);

  /// The process itself, and then its ancestors.
  const std::vector<pid_t>& ancestors() const;

  const pid_t pid;
  const bool may_read_variables;
  const std::optional<std::string> cgroups;  ///< as /proc lists them

 private:
  mutable std::optional<std::vector<pid_t>> ancestors_;
};

Tie tie_between(const Lease& lease, const Candidate& process);

/// Whether a process uses a GPU under this lease. Where /proc cannot tell, it may.
inline bool runs_under(const Lease& lease, pid_t pid) { return tie_between(lease, Candidate(pid)) >= Tie::unknown; }

/// The ids of the jobs that this user's process may join, in order: the one that it names, those among its ancestors
/// from the nearest on, the one in its environment, and those whose cgroup it is in.
/// Root may join any job. Others may join their own, and one that root has taken for an ancestor of theirs.
Strings jobs_around(const Leases& leases, const Candidate& process, uid_t user, const std::string& named,
                    const std::string& inherited);

/// The first of those for this process, or null.
const Lease* own_job(const Leases& leases, const std::string& named = "");

/// The path of the lease's cgroup; "" if it has none, or that has gone and the path may be another's.
std::string cgroup_of(const Lease& lease);

/// The real user of a process. Nothing where /proc hides it, or our user namespace has no name for it.
std::optional<uid_t> user_of_process(pid_t pid);

}  // namespace gpuslot
