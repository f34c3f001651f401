// What `run` does while its command runs: it passes on signals and warnings, and reports the end to the service.
#pragma once

#include "jobs/job.hpp"
#include "jobs/job_command.hpp"
#include "sys/process.hpp"

namespace gpuslot {

struct JobEnd {
  int status = 0;  ///< the command's, as waitpid gives it
  Aftermath aftermath;
  bool was_asked_to_end = false;  ///< by a signal to `run`, or by the end of its parent
};

/// Starts the command. Returns when that has ended and the service has dealt with it, or has taken too long.
/// If one of `parents` ends, the job is cancelled. `note_result` is as in JobOptions, and comes before the service is
/// told.
JobEnd supervise(Job& job, JobCommand& command, const std::vector<ProcessId>& parents,
                 const std::function<void(bool)>& note_result);

}  // namespace gpuslot
