#pragma once

#include "sys/fd.hpp"
#include "sys/units.hpp"

namespace gpuslot {

/// An flock on an open file, held until the end of the scope.
class FileLock {
 public:
  /// Gives up after `patience`, since a stopped process keeps its locks. Check the result.
  FileLock(const Fd& file, Duration patience);
  FileLock(FileLock&& other) noexcept : file_(std::exchange(other.file_, -1)) {}
  FileLock& operator=(FileLock&&) = delete;
  ~FileLock();

  explicit operator bool() const { return file_ >= 0; }

 private:
  int file_;
};

}  // namespace gpuslot
