// What `run`, `acquire`, `release`, `verdict` and `cancel` do.
#pragma once

#include <functional>
#include <string>

#include "jobs/job.hpp"

namespace gpuslot {

/// Runs a command under a lease, and returns its exit code. If a signal ended it, this process dies of that too.
int run_job(const JobOptions& options, const Strings& command);

/// A lease for a process that is running already, and so cannot be fenced.
Job acquire_for(const JobOptions& options, pid_t pid);
/// Gives back what acquire_for took. The lease of `run` or of a container ends with its processes.
/// It prints the verdict, and returns whether there was anything. With no exit code, the work counts as passed.
bool release_for(pid_t pid, std::optional<int> exit_code = std::nullopt);
/// The verdict on the GPUs of the job that has this process as its holder or its command, after work that ended with
/// this code. The lease goes on.
Verdict verdict_for(pid_t pid, int exit_code);

/// Ends the holders of a slot, or the holder or waiter with this id, container or pid, and returns when they have gone.
/// A pid may also be that of a process in foreign use of a GPU. A user may end their own, and root anyone's.
void cancel(const std::string& target, const std::function<void(const std::string&)>& report);

}  // namespace gpuslot
