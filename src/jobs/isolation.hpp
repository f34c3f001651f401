// Whether a job can open its GPUs, where a fence or the guard may stand in its way.
#pragma once

#include "jobs/job.hpp"
#include "sys/command.hpp"

namespace gpuslot {

/// For a job that is to run with --no-fence: throws, with the fix, if the guard would refuse it its GPU.
void require_no_guard();

/// Throws if a device cgroup keeps the command from one of its GPUs.
void check_access(const Acquired& held, const PendingCommand& command);

/// For a process that gets no fence: throws, with the fix, if a fence that is round it already hides one of the GPUs.
void require_open_gpus(const Acquired& offered, pid_t pid);

/// For a process that gets no fence: throws, with the fix, if the guard would refuse it its GPU.
void require_way_past_guard(pid_t pid);

}  // namespace gpuslot
