#include "leases/stuck_lock.hpp"

#include "sys/file.hpp"
#include "sys/lock.hpp"
#include "sys/paths.hpp"
#include "sys/process.hpp"
#include "sys/users.hpp"

namespace gpuslot {

std::optional<StuckLock> find_stuck_lock() {
  const auto pid = flock_holder(paths::lease_lock);
  // None of ours sleeps with the lock. The second look rules out one that has just let go.
  if (!pid || is_at_work(*pid) || flock_holder(paths::lease_lock) != pid) return std::nullopt;
  std::string who = fmt::format("process {}", *pid);
  if (const auto owner = owner_of(fmt::format("/proc/{}", *pid)))
    who += fmt::format(" ({}) of {}", read_proc(*pid, "comm").value_or(""), user_name(*owner));
  const bool frozen = is_frozen(*pid);
  const bool stopped = !frozen && is_stopped(*pid);
  return StuckLock{*pid,
                   fmt::format("the lease lock is held by {}{}", who,
                               frozen    ? ", which is frozen"
                               : stopped ? ", which is stopped"
                                         : ""),
                   fmt::format("sudo kill -{} {}", stopped ? "CONT" : "KILL", *pid)};
}

Error busy_lock_error(const std::optional<StuckLock>& stuck) {
  if (stuck) return {stuck->what, stuck->fix, Exit::timed_out};
  return Error("the lease lock is busy. See: sudo lslocks | grep gpuslot", Exit::timed_out);
}

}  // namespace gpuslot
