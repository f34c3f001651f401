// `acquire`, `release` and `verdict`: a lease for a process that is running already, and so cannot be fenced.
#pragma once

#include "jobs/job.hpp"

namespace gpuslot {

Job acquire_for(const JobOptions& options, pid_t pid);
/// Gives back what acquire_for took. The lease of `run` or of a container ends with its processes.
/// It prints the verdict, and returns whether there was anything. With no exit code, the work counts as passed.
bool release_for(pid_t pid, std::optional<int> exit_code = std::nullopt);
/// The verdict on the GPUs of the job that has this process as its holder or its command, after work that ended with
/// this code. The lease goes on.
Verdict verdict_for(pid_t pid, int exit_code);

}  // namespace gpuslot
