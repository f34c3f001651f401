#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>

namespace gpuslot {

/// Names one process for the length of a boot, though its pid may be reused.
struct ProcessId {
  pid_t pid = 0;                     ///< 0 for no process
  std::uint64_t pid_namespace = 0;   ///< the one that `pid` is a number in
  std::uint64_t start = 0;           ///< clock ticks since boot; 0 if /proc hid it
  std::uint64_t time_namespace = 0;  ///< /proc shifts `start` by its reader's time namespace
  std::uint64_t pidfs_id = 0;        ///< unique since Linux 6.9, and not hidden by hidepid; else 0

  bool operator==(const ProcessId&) const = default;
  /// The five numbers in order, with spaces between.
  [[nodiscard]] std::string str() const;
  static std::optional<ProcessId> parse(std::string_view text);
};

}  // namespace gpuslot
