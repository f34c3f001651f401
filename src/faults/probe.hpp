// Running a probe, or another command of the operator's: all its processes, timed, ended and waited for.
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
    stopped,  ///< it was cancelled or gave way, and has no result
    not_started,
  };
  End end = End::passed;
  std::string how;        ///< it ended, unless it passed
  std::string output;     ///< the last of it
  int exit_code = -1;     ///< if it exited by itself
  std::string unfenced;   ///< why it had no fence
  bool is_stuck = false;  ///< in the kernel, where SIGKILL does not reach

  [[nodiscard]] std::string text() const { return output.empty() ? how : fmt::format("{}\n{}", how, output); }
};

struct ProbeOrder {
  Strings command;
  std::string title;  ///< "the probe"
  Selection gpus;
  std::string job;  ///< the id of its lease
  Duration timeout{};
  int also_passes = 0;                 ///< an exit code beside 0
  bool is_unconfined = false;          ///< it has no fence, and may leave a daemon running
  std::optional<Variables> variables;  ///< in the place of those of its GPUs
  std::string input;
};

/// A process for a lease to name, which runs commands one after another. It is the parent of all that they start, and
/// lives as long as any of that. If its own parent dies, or it gets a signal, it ends them.
class Probe {
 public:
  Probe();
  Probe(const Probe&) = delete;
  Probe& operator=(const Probe&) = delete;
  ~Probe();

  [[nodiscard]] pid_t pid() const { return child_.pid; }
  [[nodiscard]] bool is_cancelled() const { return process_.has_ended(); }
  /// Its lease must then stay, so that stuck probes do not pile up.
  [[nodiscard]] bool is_stuck() const { return is_stuck_; }

  /// Returns soon after the timeout, whatever the command does. `give_way` is asked a few times a second.
  ProbeResult run(const Inventory& inventory, const ProbeOrder& order, const std::function<bool()>& give_way = {});

 private:
  Forked child_;
  Process process_;
  bool is_stuck_ = false;
};

/// Gives this process the limits that systemd gives a service. Returns false if one cannot be lifted, unless the whole
/// host or container is under it.
bool reset_limits();

/// For the service, whose unit has a sandbox: the commands that it starts from now on run outside that.
void run_probes_outside_sandbox();

/// The PATH that systemd gives a service.
constexpr const char* service_path = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// What is sure to keep root from starting the command, or "". It runs nothing of the command.
std::string why_not_startable(const Strings& command, const std::string& path = service_path);

/// The same for each command of the configuration, as sentences.
Strings unstartable_commands(const Settings& settings);

}  // namespace gpuslot
