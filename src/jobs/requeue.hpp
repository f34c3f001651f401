// What `run --requeue` keeps of its own start, so that each attempt starts as the first did.
#pragma once

#include <csignal>

#include "jobs/job.hpp"
#include "jobs/supervision.hpp"

namespace gpuslot {

class Requeuer {
 public:
  /// Records the signal mask and the position of standard input. Make the object just before the command first starts.
  Requeuer();

  /// Returns whether the job is to run again, and if so rewrites its request for the next attempt. Tells the user that
  /// the job is queued again, or that piped input prevents it.
  bool prepare_next_attempt(Job& job, const JobEnd& end);

 private:
  /// Rewinds standard input. Returns false if the command has had input that cannot be read again.
  [[nodiscard]] bool rewind_input() const;

  sigset_t signal_mask_{};
  off_t input_position_;  ///< negative for a pipe or a terminal
  bool had_piped_input_;
  unsigned requeues_ = 0;
};

}  // namespace gpuslot
