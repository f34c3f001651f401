#pragma once

#include "jobs/job.hpp"

namespace gpuslot {

/// Runs a command under a lease, and returns its exit code. If a signal ended it, this process dies of that too.
int run_job(const JobOptions& options, const Strings& command);

}  // namespace gpuslot
