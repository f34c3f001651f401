// What `run`, `acquire`, `release`, `verdict`, `wait` and `cancel` do.
#pragma once

#include <functional>
#include <string>

#include "jobs/job.hpp"

namespace gpuslot {

/// Runs a command under a lease, and returns its exit code. If a signal ended it, this process dies of that too.
int run_job(const JobOptions& options, const Strings& words);

struct DetachedJob {
  std::string id;  ///< as people type it
  std::string output;
};
/// run_job() in a process that outlives its caller's terminal and login. Returns once the job has its place in the
/// queue.
DetachedJob detach_job(JobOptions options, const Strings& command, const std::string& output);

/// Returns, when the holders and waiters with these ids have ended, the status of the first that failed.
int wait_for_jobs(const Strings& given, std::optional<Duration> longest);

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
};
/// Returns when they have gone. A user may end their own, and root anyone's.
void cancel(const CancelChoice& choice, const std::function<void(const std::string&)>& report);

}  // namespace gpuslot
