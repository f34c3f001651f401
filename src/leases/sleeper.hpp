#pragma once

#include <map>

#include "leases/claim.hpp"

namespace gpuslot {

/// What a waiter must wake up for.
struct Alarms {
  bool whole_table = false;                   ///< any claim is removed
  bool new_claims = false;                    ///< with whole_table: or added
  Strings files;                              ///< one of these claims is removed
  std::vector<std::vector<ProcessId>> lives;  ///< a process ends; each list has at least one that was alive
  std::optional<Duration> time;               ///< uptime

  void at(Duration moment) { time = std::min(time.value_or(moment), moment); }
  void when_over(const Claim& claim) {
    lives.push_back(claim.processes);
    if (claim.deadline) at(*claim.deadline);
  }
};

/// Sleeps on pidfds and inotify. A new inventory or mark always wakes it.
class Sleeper {
 public:
  /// Returns at once if it has only now begun to watch something, which may have changed since the caller looked.
  void sleep(const Alarms& alarms);

 private:
  bool watch(const std::map<std::string, std::uint32_t>& wanted);
  void drain();

  Fd inotify_;
  std::map<std::string, int> watches_;
};

}  // namespace gpuslot
