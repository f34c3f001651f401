#pragma once

#include "inventory/inventory.hpp"
#include "policy/lease.hpp"
#include "sys/command.hpp"
#include "sys/units.hpp"

namespace gpuslot {

struct ProbeResult {
  enum class End { passed, failed, gave_way, not_started };
  End end = End::passed;
  std::string text;            ///< how it failed, then the end of its output
  bool still_running = false;  ///< stuck in the kernel, where SIGKILL does not reach
};

/// The operator's probe or recovery command. It has a process from the start, for the lease to name.
class Probe {
 public:
  enum class Role {
    probe,
    jobs_probe,  ///< run by a job of root's itself, whose variables and limits it must not inherit
    recovery,
  };

  explicit Probe(const Strings& command, Role role = Role::probe);
  [[nodiscard]] pid_t pid() const { return command_.pid(); }
  [[nodiscard]] Holder holder() const;

  /// Returns soon after the timeout, whatever the probe does. `give_way` is asked a few times a second.
  ProbeResult run(const Inventory& inventory, const Selection& gpus, const Lease& lease, Duration timeout,
                  const std::function<bool()>& give_way = {});

 private:
  void read_output();

  Strings words_;
  Role role_;
  Pipe output_;
  PendingCommand command_;
  std::string tail_;
};

/// A lease that a probe takes without queueing, on GPUs that its caller knows to be its own. Not yet stored.
Lease lease_for(const Probe& probe, const Inventory& inventory, const Selection& gpus);

/// The PATH that systemd gives a service.
constexpr const char* service_path = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// What is sure to keep root from starting the command, or "". It runs nothing of the command.
std::string why_not_startable(const Strings& command, const std::string& path = service_path);

/// The same for each command of the configuration, as sentences.
Strings unstartable_commands(const HealthSettings& health);

}  // namespace gpuslot
