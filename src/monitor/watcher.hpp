#pragma once

#include "policy/lease.hpp"
#include "sys/command.hpp"

namespace gpuslot {

/// In the place of an exit code, for a container whose start has failed.
constexpr int never_ran = -1;

/// A process that is left behind with a container, or with the holder of `acquire`, and that ends with its lease.
/// It ends the holder at its time limit, gets the verdict when the holder has ended, and gives the lease back.
class HolderWatcher {
 public:
  using FindExitCode = std::function<std::optional<int>()>;

  /// It gets its process now, so that a lease can name it. That ends by itself if it is never started.
  HolderWatcher(const Inventory& inventory, const FindExitCode& find_exit_code);

  [[nodiscard]] ProcessId id() const;
  void start(const Lease& lease);

 private:
  Pipe orders_;
  pid_t pid_;
};

/// For a lease that has been given back while its holder lives.
void dismiss_watcher(const Lease& lease);

}  // namespace gpuslot
