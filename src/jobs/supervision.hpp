// What `run` does while its command runs: it passes on signals and warnings, and reports the end to the service.
#pragma once

#include "jobs/job.hpp"
#include "jobs/job_command.hpp"
#include "sys/process.hpp"

namespace gpuslot {

struct JobEnd {
  int status = 0;  ///< the command's status, as waitpid gives it
  Aftermath aftermath;
  bool was_asked_to_end = false;  ///< by a signal to `run`, or by the end of its parent
};

/// Starts the command. Returns when the command has ended and the service has dealt with its end, or has taken too long
/// to. If one of `parents` ends, the job is cancelled. `note_result` is as in JobOptions, and is called before the
/// service is told of the end.
JobEnd supervise(Job& job, JobCommand& command, const std::vector<ProcessId>& parents,
                 const std::function<void(bool)>& note_result);

}  // namespace gpuslot
