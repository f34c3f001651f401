#pragma once

#include <thread>

#include "policy/request.hpp"
#include "sys/fd.hpp"

namespace gpuslot {

/// A waiter's sign of life: a FIFO that has a reader exactly while the waiter is able to run.
///
/// Linux tells nobody but the parent that a process has stopped, and nobody that it is frozen. But both interrupt a
/// system call, and a call keeps its file open even once the descriptor is closed. So a thread blocks in a write to the
/// full FIFO, and its descriptor is then closed. Stopping, freezing and dying all close the FIFO's only reader, which
/// wakes whoever polls it. That takes no timer, and works across users, hidepid and pid namespaces.
class Presence {
 public:
  /// Makes the FIFO, in place of any with that name.
  explicit Presence(const std::string& name);
  Presence(const Presence&) = delete;
  Presence& operator=(const Presence&) = delete;
  ~Presence();

  /// Polls as POLLERR once this process has been paused.
  [[nodiscard]] const Fd& watch() const { return watch_; }
  /// Shows the process as present again, if it has been paused.
  void renew();
  /// Wakes those who sleep behind this waiter, without seeming paused for a moment.
  void wake_others();

 private:
  void start();
  static void stop(std::thread thread, const Fd& watch);

  std::string path_;
  Fd watch_;
  std::thread thread_;
};

/// "PID-ID".
std::string presence_name(const Waiter& waiter);
/// Removes, where we may, those that have no reader and whose process has gone.
void sweep_presences();

/// None if the waiter is paused or has gone. It polls as POLLERR once that is so, or the waiter calls wake_others.
Fd watch_presence(const Waiter& waiter);

}  // namespace gpuslot
