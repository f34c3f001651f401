// Whether a job can open its GPUs, where a fence or the guard may stand in its way.
#pragma once

#include "jobs/job.hpp"
#include "sys/command.hpp"

namespace gpuslot {

/// Throws, with the fix, if the guard would deny its GPU to a job that runs with --no-fence.
void require_no_guard();

/// Throws if a device cgroup keeps the command from one of its GPUs.
void check_access(const Acquired& held, const PendingCommand& command);

/// Throws, with the fix, if a fence that is already around the process hides one of the offered GPUs. This is for a
/// process that gets no fence of its own.
void require_open_gpus(const Acquired& offered, pid_t pid);

/// Throws, with the fix, if the guard would deny the process its GPU. This is for a process that gets no fence.
void require_way_past_guard(pid_t pid);

}  // namespace gpuslot
