#pragma once

#include <sys/types.h>

#include "confine/cgroup.hpp"

namespace gpuslot {

/// For root: a new cgroup below this process's own, which is removed again. On cgroup v1 it is in the devices
/// hierarchy.
class ScratchCgroup {
 public:
  ScratchCgroup();
  ScratchCgroup(const ScratchCgroup&) = delete;
  ScratchCgroup& operator=(const ScratchCgroup&) = delete;
  ~ScratchCgroup();

  [[nodiscard]] const Cgroup& cgroup() const { return cgroup_; }
  /// Moves a process into it; by default, the caller.
  void enter(pid_t pid = 0) const;

 private:
  std::string directory_;
  Cgroup cgroup_;
};

}  // namespace gpuslot
