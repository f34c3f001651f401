// What `run` does while its command runs: it passes on signals and warnings, and reports the end to the service.
#pragma once

#include "jobs/job.hpp"
#include "sys/process.hpp"

namespace gpuslot {

struct JobEnd {
  int status = 0;  ///< the command's, as waitpid gives it
  Aftermath aftermath;
};

/// Blocks the signals that supervise() passes on. Call it before the command starts, and pass on the result.
Fd catch_signals_for_command();

/// Returns when the command has ended and the service has dealt with that, or has taken too long.
JobEnd supervise(Job& job, const Process& command, const Fd& signals);

}  // namespace gpuslot
