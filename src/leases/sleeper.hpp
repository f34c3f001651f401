#pragma once

#include "policy/decide.hpp"
#include "sys/file.hpp"

namespace gpuslot {

/// What else ends a sleep.
struct Interruptions {
  std::vector<ProcessId> processes;      ///< one of these ends
  std::vector<int> descriptors;          ///< one of these has input, or hangs up
  bool new_leases = false;               ///< with Watch::table: a file is added to the table
  std::optional<FileVersion> inventory;  ///< the inventory is no longer this one
};

/// Sleeps on pidfds, the waiters' FIFOs and inotify. Where the user has too few descriptors or inotify instances left
/// for all of that, it returns after the polling interval.
class Sleeper {
 public:
  /// Returns at once if it has only now begun to watch the table, which may have changed since the caller looked.
  void sleep(const Watch& watch, const Interruptions& interruptions = {});

 private:
  Fd inotify_;
};

}  // namespace gpuslot
