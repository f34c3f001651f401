#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace gpuslot {

/// The memory that each card has in use while nobody works on it: its driver's own, and a desktop's. That is 285 MiB on
/// some idle compute cards, so only a rise above it is worth reading every process's descriptors for.
struct IdleMemory {
  std::map<std::string, std::uint64_t> bytes;  ///< by the GPU's id
  std::uint64_t pid_namespace = 0;             ///< that of `setup`, where a pid means what it does to the drivers

  /// Empty if the file is absent or damaged, which costs only time.
  static IdleMemory load();
  /// For root. A failure is ignored, for the same reason.
  void store() const noexcept;

  [[nodiscard]] bool is_of_our_namespace() const;
};

}  // namespace gpuslot
