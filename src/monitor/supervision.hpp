// What a monitor does once its holder has started.
#pragma once

#include "faults/trespass_watch.hpp"
#include "monitor/idle_watch.hpp"
#include "monitor/monitor.hpp"
#include "monitor/termination.hpp"

namespace gpuslot {

/// Has a monitor write its lease again, if need be. It does no harm to another process.
constexpr int restore_notice = SIGWINCH;

/// These must be blocked before a lease names the monitor.
inline sigset_t supervision_signals() { return signal_set({SIGCHLD, termination_notice, restore_notice}); }

class Supervision {
 public:
  /// `caller` leads to `run`, which passes warnings on while the command lives.
  Supervision(const Inventory& inventory, Lease lease, const Channel* caller = nullptr);

  /// Until the main process has ended, or cannot be killed. At a limit, that goes for all of the holder's.
  CommandEnd await_main();
  /// Ends the lease, unless something of the holder's is still there after a moment.
  Aftermath try_to_end(std::optional<int> exit_code);
  /// Otherwise, this does so in the end.
  void await_the_rest(std::optional<int> exit_code);

 private:
  [[nodiscard]] bool is_main_there() const { return main_.pidfd && !main_.has_ended(); }
  [[nodiscard]] bool is_held();
  [[nodiscard]] LeaseEnd how_it_ended(std::optional<int> exit_code) const;
  /// Until something happens, or for that long. It then sees to the signals, the limits, any termination and the
  /// patrol.
  void sleep(std::optional<Duration> longest);
  void take_signals();
  void keep_limits();
  void end_at_limit(const std::string& logged, const std::string& told);
  [[nodiscard]] bool has_caller() const;
  void warn_holder(const std::string& warning) const;
  void terminate(Scope scope, bool sends_term);
  void step_termination();

  const Inventory& inventory_;
  Lease lease_;
  const Channel* caller_;
  Process main_;
  TrespassPatrol patrol_{inventory_, lease_};
  IdleWatch idle_{inventory_, lease_};
  std::optional<Duration> time_warning_;  ///< the uptime at which it is due
  Fd signals_;
  CommandEnd end_;
  Duration main_ended_{};
  std::optional<Termination> termination_;
  bool is_terminating_ = false;  ///< that has found something
  bool is_cancelled_ = false;
};

}  // namespace gpuslot
