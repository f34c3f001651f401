#pragma once

#include "sys/command.hpp"
#include "sys/units.hpp"

namespace gpuslot {

struct ProbeResult {
  enum class End { passed, failed, gave_way };
  End end = End::passed;
  std::string text;            ///< how it failed, then the end of its output
  bool still_running = false;  ///< stuck in the kernel, where SIGKILL does not reach
};

/// The operator's probe. It has a process from the start, for the lease to name.
class Probe {
 public:
  explicit Probe(const Strings& command);
  [[nodiscard]] pid_t pid() const { return command_.pid(); }

  /// Returns soon after the timeout, whatever the probe does. `give_way` is asked a few times a second.
  ProbeResult run(const Environment& variables, Duration timeout, const std::function<bool()>& give_way);

 private:
  void read_output();

  Pipe output_;
  PendingCommand command_;
  std::string tail_;
};

}  // namespace gpuslot
