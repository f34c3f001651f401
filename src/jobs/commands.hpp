// What `run`, `acquire`, `release`, `verdict`, `wait`, `cancel`, `change` and `retry` do.
#pragma once

#include <functional>
#include <string>

#include "jobs/job.hpp"
#include "jobs/job_list.hpp"

namespace gpuslot {

/// Runs a command under a lease, and returns its exit code. If a signal ended the command, this process dies of the
/// same signal.
int run_job(const JobOptions& options, const Strings& words);

struct DetachedJob {
  std::string id;  ///< the short id, as people type it
  std::string output;
};
/// Calls run_job() in a process that outlives its caller's terminal and login. Returns once the job has its place in
/// the queue. In `output`, %j stands for the job's id.
DetachedJob detach_job(JobOptions options, const Strings& command, const std::string& output);

/// Queues again the user's detached jobs that match the filter, and reports each new id. Returns the exit code.
int retry_jobs(const JobFilter& filter, const std::function<void(const std::string&)>& report);
/// The variable that tells `run --detach` that `retry` has started it, so that it keeps the output file's contents.
constexpr const char* retry_variable = "GPUSLOT_RETRYING";

/// Changes the time limit or the place in the queue of the job that `target` names, as a target of `cancel` would.
/// Returns a description of what has changed.
std::string change_job(const std::string& target, request::Change change);

/// Waits until the holders and waiters with these ids have ended. Returns the status of the first that failed, or 0.
int wait_for_jobs(const Strings& given, std::optional<Duration> longest);
/// Returns the ids that `wait --name` waits for. These are the user's jobs of this name that wait or run, or else the
/// last that has ended, together with those whose times have overlapped or nearly so. An earlier sweep of the same name
/// is thus left out.
Strings latest_jobs_named(const std::string& name);
/// Returns those of the given jobs that have not passed yet, for `run --after`.
std::vector<Predecessor> find_predecessors(const Strings& given, bool is_detached);

/// Takes a lease for a process that is running already, and so cannot be fenced.
Job acquire_for(const JobOptions& options, pid_t pid);
/// Gives back the leases that acquire_for took for the process, and prints their verdicts. Returns whether there was
/// any such lease. With no exit code, the work counts as passed. A lease of `run` or of a container is left alone,
/// since it ends with its processes.
bool release_for(pid_t pid, std::optional<int> exit_code = std::nullopt);
/// Returns the verdict on the GPUs of the job that has this process as its holder or its command, after work that ended
/// with `exit_code`. The lease goes on.
Verdict verdict_for(pid_t pid, int exit_code);

/// What `cancel` is to end. A holder or waiter must meet every criterion that is given.
struct CancelChoice {
  /// Each is a slot, or the id, container or pid of a holder or waiter, or the pid of a process in foreign use of a
  /// GPU.
  Strings targets;
  bool all = false;
  bool waiting = false;
  std::optional<std::string> name;
  std::optional<std::string> user;
  std::string reason;
};
/// Ends the chosen holders and waiters, and returns when they have gone. A user may end their own, and root anyone's.
void cancel(const CancelChoice& choice, const std::function<void(const std::string&)>& report);

}  // namespace gpuslot
