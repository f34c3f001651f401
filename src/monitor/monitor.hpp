// The one process that stays beside a lease. It keeps the limits, waits for the last process, and ends the lease.
#pragma once

#include <variant>

#include "confine/job_cgroup.hpp"
#include "monitor/end.hpp"
#include "sys/channel.hpp"

namespace gpuslot {

/// In the place of an exit code, for a container whose start has failed.
constexpr int never_ran = -1;

struct CommandEnd {
  int status = 0;          ///< as waitpid gives it
  bool timed_out = false;  ///< at a time or idle limit
  std::string why;         ///< which, as the job is told
  std::optional<uid_t> cancelled_by;

  [[nodiscard]] int exit_code() const;
};

/// What follows the end of the command.
struct Aftermath {
  Strings verdict;  ///< as the job is told
  bool blames_host = false;
  bool is_held = false;         ///< the lease has not ended yet
  Strings leftovers;            ///< as "PID (NAME)"
  bool is_terminating = false;  ///< those are being terminated
  bool monitor_stays = true;
};

/// Its caller's side. It has its process from the start, so that a lease can name it, and that ends by itself if it is
/// never started.
class Monitor {
 public:
  using FindExitCode = std::function<std::optional<int>()>;
  /// Which of its caller's descriptors the command's process gets.
  enum class Descriptors { all, standard };

  /// For a container, or the holder of `acquire`.
  Monitor(const Inventory& inventory, const FindExitCode& find_exit_code);
  /// For `run`, which can thus return with its command, or be killed, while the job goes on. The monitor is the parent
  /// of the command, which gets its process now too, and of all that the command leaves behind.
  Monitor(const Inventory& inventory, const Strings& command, const JobCgroup* cgroup, Descriptors descriptors);

  [[nodiscard]] pid_t pid() const { return child_.pid; }
  [[nodiscard]] pid_t command_pid() const;
  /// As PendingCommand::access_errors.
  [[nodiscard]] std::vector<int> access_errors(const Strings& nodes) const;
  void start(const Lease& lease, const Environment& variables = {}) const;

  /// Readable when there is one of these two to read, in this order. Each gives nothing if the monitor was killed.
  [[nodiscard]] const Fd& news() const { return child_.channel.socket(); }
  /// Any number of warnings for the job come before its end.
  [[nodiscard]] std::optional<std::variant<std::string, CommandEnd>> read_warning_or_end() const;
  [[nodiscard]] std::optional<Aftermath> read_aftermath() const;

 private:
  Forked child_;
};

/// Those that keep a lease whose main process has ended or been killed.
std::vector<Process> remaining_processes(const Lease& lease);
/// "4711 (make)".
std::string describe_process(const Process& process);

/// For `setup`: has every monitor write its lease again, if the file is damaged or gone.
void restore_leases();

}  // namespace gpuslot
