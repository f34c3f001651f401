#pragma once

#include <sys/inotify.h>

#include "sys/fd.hpp"
#include "sys/text.hpp"
#include "sys/units.hpp"

namespace gpuslot {

/// For a command that follows the files in some directories.
class DirectoryWatch {
 public:
  /// `events` are those of inotify(7).
  DirectoryWatch(const Strings& directories, std::uint32_t events);
  /// Returns once one of those has happened since the last call, and at this uptime at the latest.
  void wait_until(Duration deadline) const;

 private:
  Fd inotify_;
};

}  // namespace gpuslot
