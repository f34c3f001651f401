// What a rootless hook says to the fence service: one packet each way. The reply is "ok" or the cause of the refusal.
#pragma once

#include <cstdint>

#include "confine/filter.hpp"

namespace gpuslot {

constexpr std::size_t largest_fence_packet = 16384;
constexpr std::string_view fence_done = "ok";

struct FenceRequest {
  std::string cgroup;           ///< its path from the root of the hierarchy
  std::uint64_t cgroup_id = 0;  ///< its inode, in case the path means another cgroup in the service's namespace
  Allowed allowed;

  /// Lines: "fence 1", the id, the numbers with spaces between ("226:128" allowed, "!237" denied), the path.
  [[nodiscard]] std::string str() const;
  static FenceRequest parse(std::string_view packet);
};

}  // namespace gpuslot
