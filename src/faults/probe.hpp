// Running a probe, or another of the operator's commands, with a time limit. All its processes are ended and waited
// for.
#pragma once

#include "inventory/inventory.hpp"
#include "policy/lease.hpp"
#include "sys/command.hpp"
#include "sys/process.hpp"
#include "sys/units.hpp"

namespace gpuslot {

struct ProbeResult {
  enum class End {
    passed,
    failed,
    stopped,  ///< the command was cancelled or gave way, and has no result
    not_started,
  };
  End end = End::passed;
  std::string how;        ///< how the command ended; "" if it passed
  std::string output;     ///< the last lines that the command wrote
  int exit_code = -1;     ///< set only if the command exited by itself
  std::string unfenced;   ///< why the command ran with no fence
  bool is_stuck = false;  ///< a process is stuck in the kernel, where SIGKILL does not reach

  [[nodiscard]] std::string text() const { return output.empty() ? how : fmt::format("{}\n{}", how, output); }
};

struct ProbeOrder {
  Strings command;
  std::string title;  ///< what messages call the command, such as "the probe"
  Selection gpus;
  std::string job;  ///< the id of the command's lease
  Duration timeout{};
  int also_passes = 0;                 ///< an exit code that counts as a pass, as 0 does
  bool is_unconfined = false;          ///< the command gets no fence, and may leave a daemon running
  std::optional<Variables> variables;  ///< if set, these replace the variables of the command's GPUs
  std::string input;
};

/// A child process that runs commands one after another, and that a lease can name as its holder. The process is the
/// subreaper of all that the commands start, and lives as long as any of those processes. It ends them if its own
/// parent dies or if it gets a signal.
class Probe {
 public:
  Probe();
  Probe(const Probe&) = delete;
  Probe& operator=(const Probe&) = delete;
  ~Probe();

  [[nodiscard]] pid_t pid() const { return child_.pid; }
  [[nodiscard]] bool is_cancelled() const { return process_.has_ended(); }
  /// Returns whether the last command is stuck in the kernel. The probe's lease must then stay, so that stuck probes do
  /// not pile up.
  [[nodiscard]] bool is_stuck() const { return is_stuck_; }

  /// Runs one command, and returns soon after its timeout at the latest, whatever the command does. `give_way` is
  /// called a few times a second, and stops the command by returning true.
  ProbeResult run(const Inventory& inventory, const ProbeOrder& order, const std::function<bool()>& give_way = {});

 private:
  Forked child_;
  Process process_;
  bool is_stuck_ = false;
};

/// Gives this process the resource limits that systemd gives a service. Returns false if a limit cannot be lifted,
/// unless the whole host or container is under that limit.
bool reset_limits();

/// Makes the commands that this process starts from now on run outside its sandbox. The service calls this, since its
/// systemd unit has a sandbox.
void run_probes_outside_sandbox();

/// The PATH that systemd gives a service.
constexpr const char* service_path = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Returns a reason why root certainly could not start the command, or "". It runs no part of the command.
std::string why_not_startable(const Strings& command, const std::string& path = service_path);

/// Calls why_not_startable for each command in the configuration, and returns a sentence for each that cannot start.
Strings unstartable_commands(const Settings& settings);

}  // namespace gpuslot
