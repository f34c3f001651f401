// What a member says to the fence service: one packet each way. The reply is "ok", or the refusal's exit code and
// cause.
#pragma once

#include <cstdint>

#include "confine/filter.hpp"

namespace gpuslot {

constexpr std::size_t largest_fence_packet = 16384;
constexpr std::string_view fence_done = "ok";

struct FenceRequest {
  enum class Action {
    fence,  ///< a new container's or job's cgroup
    close,  ///< a job's cgroup, at the end of its lease
    adopt,  ///< makes a job's cgroup, and moves the main process of the lease into it
  };

  Action action = Action::fence;
  std::string cgroup;  ///< its path from the root of the hierarchy
  /// Its inode, or for `adopt` its parent's, in case the path means another cgroup in the service's namespace.
  std::uint64_t cgroup_id = 0;
  Allowed allowed;
  std::string lease_file;

  /// Lines: "ACTION 1", the id, the lease's file or the numbers with spaces between ("226:128" allowed, "!237" denied),
  /// the path.
  [[nodiscard]] std::string str() const;
  static FenceRequest parse(std::string_view packet);
};

}  // namespace gpuslot
