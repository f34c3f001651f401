#pragma once

#include <sys/types.h>

#include <string>

#include "confine/cgroup.hpp"
#include "sys/fd.hpp"
#include "sys/text.hpp"

namespace gpuslot {

bool host_has_cgroup_v2();
/// False on cgroup v1, and where the hierarchy is read-only, as in most containers.
bool jobs_can_have_cgroups();

struct Cgroup {
  std::string path;  ///< from the root of its hierarchy, with a leading slash
  Fd directory;
};

/// The path of a process's cgroup; on cgroup v1, in the hierarchy that has this controller.
std::string cgroup_path_of(pid_t pid, std::string_view controller);

/// The cgroup of a container that has not started yet, which must hold that container's first process and nothing
/// else. A fence or a limit on the worker's own cgroup would outlast the job.
/// `owner` is the user who has started it.
Cgroup own_cgroup_of(pid_t container, std::string_view controller, uid_t owner);

/// The only process in a cgroup with no cgroups below it, or 0.
pid_t only_process_in(const Fd& cgroup);

/// The directory of the cgroup v2 with this path.
std::string cgroup_directory(const std::string& path);
/// Returns whether the kernel took it.
bool write_to_cgroup(const std::string& path, const char* file, std::string_view text);
/// Makes a cgroup whose name is the prefix, its maker's pid and more. It first removes the empty ones of that kind
/// whose makers have gone.
Fd make_cgroup(const std::string& directory, std::string_view prefix);
/// With those below it, as podman makes them, unless it has a process. Returns whether it is gone.
bool remove_cgroup(const std::string& directory);
/// As systemd would, so that the user can make cgroups below it, and end what is in it.
void delegate(const Fd& cgroup, uid_t user);

/// The cgroup that systemd delegates to a user who is logged in or lingers.
std::string user_manager_cgroup(uid_t uid);
/// The controllers that a cgroup v2 can use.
Strings controllers_of(const std::string& path);

/// For root: a new cgroup below this process's own, which is removed again. On cgroup v1 it is in the devices
/// hierarchy.
class ScratchCgroup {
 public:
  ScratchCgroup();
  /// Below this one instead.
  explicit ScratchCgroup(const std::string& parent);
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
