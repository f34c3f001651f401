// What `run` says when a job will not have, or has not had, the GPUs that its caller expects.
#pragma once

#include "jobs/job.hpp"

namespace gpuslot {

/// Returns a warning if the command hands work to tmux, and otherwise "". The warning has the command line that starts
/// a job inside tmux. `run_words` are the words of `gpuslot run` before the command.
std::string tmux_warning(const Strings& run_words, const Strings& command);

/// Warns if the caller has set variables that list GPUs, and the job replaces their values.
void warn_of_replaced_selectors(const Job& job);

void warn_of_unused_gpus(const Job& job, Duration held);

}  // namespace gpuslot
