// What `run` says when a job will not have, or has not had, the GPUs that its caller expects.
#pragma once

#include "jobs/job.hpp"

namespace gpuslot {

/// If the command hands work to tmux: the warning, with the line that starts a job inside tmux. Otherwise "".
/// `run_words` are those before the command.
std::string tmux_warning(const Strings& run_words, const Strings& command);

/// For the variables that list GPUs and that the caller has set itself.
void warn_of_replaced_selectors(const Job& job);

void warn_of_unused_gpus(const Job& job, Duration held);

}  // namespace gpuslot
