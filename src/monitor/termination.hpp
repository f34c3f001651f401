// Ending a holder's processes, at a limit or by `cancel`.
#pragma once

#include <csignal>

#include "confine/processes.hpp"

namespace gpuslot {

constexpr const char* time_is_up = "its time limit has passed";

/// From SIGTERM to SIGKILL, and from then until a process is given up as stuck.
constexpr Duration time_to_end = std::chrono::seconds(10);
constexpr Duration time_to_die = std::chrono::seconds(20);

/// Tells a monitor that someone else is terminating its holder.
constexpr int termination_notice = SIGURG;

/// SIGTERM, and ten seconds later SIGKILL, for a lease's processes and all that they start meanwhile. With
/// Scope::everything that includes the leases inside it.
class Termination {
 public:
  /// Without `sends_term`, another process does that, and this one only follows up.
  Termination(Lease lease, Scope scope, bool sends_term = true);

  /// To be called every 20 ms. Returns whether anything is left.
  bool step();
  /// Whether it is long past SIGKILL, of which a process that is stuck in a driver does not die.
  [[nodiscard]] bool is_overdue() const;
  [[nodiscard]] const std::vector<Process>& left() const { return found_.processes; }

 private:
  Lease lease_;
  Scope scope_;
  bool sends_term_;
  ProcessSet found_;
  Duration start_;
};

/// As the holder is told.
std::string ended_at_time_limit(const Lease& lease);

void record_termination(const Lease& lease, const std::string& why);

/// Removes a lease whose processes are not its owner's, and leaves them alone. Returns whether it did.
bool drop_if_false(const Lease& lease);
/// For a lease that is to end while its main process lives.
void dismiss_monitor(const Lease& lease);

/// Terminates a holder with all that is inside its job, logs why, and returns when its lease has gone. Throws if it
/// stays.
void terminate_holder(const Lease& lease, const std::string& why);

/// For root: terminates the holders that are well past their limits, as after their monitors were killed.
void terminate_overdue_holders();

}  // namespace gpuslot
