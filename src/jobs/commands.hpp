// What `run`, `acquire`, `release`, `verdict`, `wait`, `cancel`, `change` and `retry` do.
#pragma once

#include <functional>
#include <string>

#include "jobs/job.hpp"
#include "jobs/job_list.hpp"

namespace gpuslot {

/// Runs a command under a lease, and returns its exit code. If a signal ended it, this process dies of that too.
int run_job(const JobOptions& options, const Strings& words);

struct DetachedJob {
  std::string id;  ///< as people type it
  std::string output;
};
/// run_job() in a process that outlives its caller's terminal and login. Returns once the job has its place in the
/// queue. In `output`, %j stands for the job's id.
DetachedJob detach_job(JobOptions options, const Strings& command, const std::string& output);

/// Queues those of the user's detached jobs again, and reports each new id. Returns the exit code.
int retry_jobs(const JobFilter& filter, const std::function<void(const std::string&)>& report);
/// Tells `run --detach` that it is started by `retry`, and is to keep what the output file has.
constexpr const char* retry_variable = "GPUSLOT_RETRYING";

/// `target` is as for `cancel`. Returns what has changed.
std::string change_job(const std::string& target, request::Change change);

/// Returns, when the holders and waiters with these ids have ended, the status of the first that failed.
int wait_for_jobs(const Strings& given, std::optional<Duration> longest);
/// For `wait --name`: the user's jobs of this name that wait or run, or else the last that has ended, and with them
/// those whose times have overlapped or nearly so. An earlier sweep of the same name is thus left out.
Strings latest_jobs_named(const std::string& name);
/// For `run --after`: those of these jobs that have not passed yet.
std::vector<Predecessor> find_predecessors(const Strings& given, bool is_detached);

/// A lease for a process that is running already, and so cannot be fenced.
Job acquire_for(const JobOptions& options, pid_t pid);
/// Gives back what acquire_for took. The lease of `run` or of a container ends with its processes.
/// It prints the verdict, and returns whether there was anything. With no exit code, the work counts as passed.
bool release_for(pid_t pid, std::optional<int> exit_code = std::nullopt);
/// The verdict on the GPUs of the job that has this process as its holder or its command, after work that ended with
/// this code. The lease goes on.
Verdict verdict_for(pid_t pid, int exit_code);

/// What `cancel` is to end: all that meets every one of these that is given.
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
/// Returns when they have gone. A user may end their own, and root anyone's.
void cancel(const CancelChoice& choice, const std::function<void(const std::string&)>& report);

}  // namespace gpuslot
