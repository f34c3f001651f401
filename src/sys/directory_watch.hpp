#pragma once

#include <sys/inotify.h>

#include "sys/fd.hpp"
#include "sys/text.hpp"
#include "sys/units.hpp"

namespace gpuslot {

/// Lets a command sleep until the files in some directories change.
class DirectoryWatch {
 public:
  /// `events` is a mask of the events in inotify(7).
  DirectoryWatch(const Strings& directories, std::uint32_t events);
  /// Returns once a watched event has happened since the last call, and at `deadline`, an uptime, at the latest.
  void wait_until(Duration deadline) const;

 private:
  Fd inotify_;
};

}  // namespace gpuslot
