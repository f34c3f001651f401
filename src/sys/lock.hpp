#pragma once

#include <sys/types.h>

#include <csignal>
#include <functional>

#include "sys/fd.hpp"
#include "sys/units.hpp"

namespace gpuslot {

/// A lock on an open file, held until the end of the scope. Ctrl-Z takes effect only once it is released.
/// SIGSTOP and a cgroup's freezer cannot be put off, so every attempt has a timeout. Check the result.
class FileLock {
 public:
  enum class Mode { shared, exclusive };

  /// An exclusive flock.
  static FileLock whole(const Fd& file, Duration timeout);
  /// An fcntl lock on one byte, which has no bearing on any flock of the same file.
  static FileLock byte(const Fd& file, off_t offset, Mode mode, Duration timeout);

  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock();

  explicit operator bool() const { return held_; }

 private:
  enum class Step { try_lock, lock, unlock };
  FileLock(std::function<bool(Step)> call, Duration timeout);

  std::function<bool(Step)> call_;
  sigset_t earlier_mask_{};
  bool held_;
};

/// Another process that has a lock on this byte.
std::optional<pid_t> byte_lock_holder(const Fd& file, off_t offset);

/// The process that has an flock on the file. It takes the kernel milliseconds to answer.
std::optional<pid_t> flock_holder(const std::string& path);

}  // namespace gpuslot
