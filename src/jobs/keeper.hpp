#pragma once

#include "confine/job_cgroup.hpp"
#include "jobs/job.hpp"
#include "sys/command.hpp"

namespace gpuslot {

struct CommandEnd {
  int status = 0;  ///< as waitpid gives it
  bool timed_out = false;
  bool has_leftovers = false;
  bool verdict_follows = false;
};

/// The parent of a job's command, and of all that the command leaves behind. It is a process of its own so that `run`
/// can return with the command, or be killed, while the job goes on. It keeps the time limit, gets the verdict, and
/// gives the lease back.
class Keeper {
 public:
  /// The command gets its process now, so that a lease can name it. Both end by themselves if it is never started.
  Keeper(const Strings& command, const Inventory& inventory, const JobCgroup* cgroup);

  [[nodiscard]] pid_t pid() const { return pid_; }
  [[nodiscard]] pid_t command_pid();
  void start(const Job& job);
  /// Readable when the command has ended, or the keeper was killed.
  [[nodiscard]] const Fd& news() const { return news_.reader; }
  /// Nothing if it was killed. With no leftovers, the lease has been given back by the time of its last news.
  std::optional<CommandEnd> read_end();
  /// The next news after an end that says so. It is empty if the keeper was killed.
  Verdict read_verdict();

 private:
  Pipe orders_;
  Pipe news_;
  pid_t pid_;
};

/// For the lease of `run`: removes it, and logs how the command ended.
void finish_job(const Lease& lease, const CommandEnd& end, const std::string& message = "");

int exit_code_of(const CommandEnd& end);

}  // namespace gpuslot
