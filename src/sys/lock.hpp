#pragma once

#include <csignal>

#include "sys/fd.hpp"
#include "sys/units.hpp"

namespace gpuslot {

/// An exclusive flock on an open file, held until the end of the scope. Ctrl-Z takes effect only once the lock is
/// released. SIGSTOP and a cgroup's freezer cannot be put off and may stop a process that holds the lock, so every
/// attempt to take the lock has a timeout. The caller must check whether it got the lock.
class FileLock {
 public:
  FileLock(const Fd& file, Duration timeout);
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock();

  explicit operator bool() const { return held_; }

 private:
  const Fd& file_;
  sigset_t earlier_mask_{};
  bool held_;
};

/// Takes an exclusive flock that lasts until the file is closed. Returns false if the lock cannot be had in time.
bool lock_within(const Fd& file, Duration timeout);

}  // namespace gpuslot
