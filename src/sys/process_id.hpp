#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>

namespace gpuslot {

/// Names one process for the length of a boot, though its pid may be reused.
struct ProcessId {
  pid_t pid = 0;                     ///< 0 for no process
  std::uint64_t pid_namespace = 0;   ///< the namespace in which `pid` is valid
  std::uint64_t start = 0;           ///< start time in clock ticks since boot; 0 if /proc hid it
  std::uint64_t time_namespace = 0;  ///< /proc shifts `start` by its reader's time namespace
  std::uint64_t pidfs_id = 0;        ///< the pidfd's inode, unique and not hidden by hidepid; 0 before Linux 6.9

  bool operator==(const ProcessId&) const = default;
  /// Returns the five numbers in order, with spaces between them.
  [[nodiscard]] std::string str() const;
  static std::optional<ProcessId> parse(std::string_view text);
};

}  // namespace gpuslot
