// SIGSTOP or a freezer can catch a process that has the lease lock. These name it.
#pragma once

#include <sys/types.h>

#include <optional>

#include "sys/error.hpp"

namespace gpuslot {

struct StuckLock {
  pid_t pid = 0;
  std::string what;  ///< "the lease lock is held by process 4711 (gpuslot) of ci1, which is stopped"
  std::string fix;
};
/// Nothing if the lock is free, or its holder is at work.
std::optional<StuckLock> find_stuck_lock();
/// For a request that could not get the lock.
Error busy_lock_error(const std::optional<StuckLock>& stuck);

}  // namespace gpuslot
