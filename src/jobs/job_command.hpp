// The command of `run`, from the offer of GPUs until it starts.
#pragma once

#include "jobs/job.hpp"
#include "jobs/job_cgroup.hpp"
#include "jobs/witness.hpp"
#include "sys/command.hpp"
#include "sys/process.hpp"

namespace gpuslot {

/// The command has no process while the job waits, so that each of thousands of waiters is one process with no cgroup.
class JobCommand {
 public:
  JobCommand(Strings words, const JobOptions& options, bool is_in_schedulers_job);

  /// Gives the command its process and its cgroup before any offer, if those would be the same for every offer.
  void prepare_early(const Inventory& inventory);
  /// Prepares the command for an offer, as FrontEnd::before_taking requires. Throws NotNow if the user cannot fork.
  pid_t prepare(const Acquired& offered, request::Take& take);
  /// Sets the slots' limits once the offer has been taken, and checks that the command could open its GPUs. If the
  /// limits cannot be set, returns a note for the log, or throws under --fence.
  [[nodiscard]] Strings check(const Acquired& held) const;
  [[nodiscard]] Process process() const;
  SignalWitness& witness() { return witness_.value(); }
  void start(const Environment& variables) const { pending_.value().start(variables); }
  /// Ends a command that will not start, and removes its cgroup.
  void dispose();
  /// Forgets a command that has run, so that it can be prepared again.
  void forget();

 private:
  [[nodiscard]] bool wants_cgroup(const Inventory& inventory) const;
  void fork_command();

  const Strings words_;
  const JobOptions& options_;
  const bool is_scheduled_;
  sighandler_t callers_sigchld_;  ///< the SIGCHLD handling that `run` was given, which the command is to get
  std::optional<PendingCommand> pending_;
  std::optional<SignalWitness> witness_;
  JobCgroup cgroup_;
  bool is_fenced_by_scheduler_ = false;
  bool fits_any_offer_ = false;
  std::vector<GpuId> gpus_;  ///< the GPUs of the offer that the command was prepared for
  std::string job_around_;
};

}  // namespace gpuslot
