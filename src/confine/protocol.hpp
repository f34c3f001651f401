// What a member says to the fence service: one packet each way. The reply is "ok", or the refusal's exit code and
// cause.
#pragma once

#include <cstdint>
#include <optional>

#include "confine/filter.hpp"
#include "sys/fd.hpp"
#include "sys/units.hpp"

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

/// Answers fence requests on a listening socket, until it has been idle for the given time.
void serve_fences(const Fd& listener, const Fd& cgroups, std::optional<Duration> idle_time);

}  // namespace gpuslot
