#pragma once

#include <sys/types.h>

#include <string>

#include "sys/fd.hpp"
#include "sys/text.hpp"

namespace gpuslot {

bool host_has_cgroup_v2();
/// Returns false on cgroup v1, and where the hierarchy is read-only, as in most containers.
bool jobs_can_have_cgroups();

struct Cgroup {
  std::string path;  ///< from the root of its hierarchy, with a leading slash
  Fd directory;
};

/// Returns the path of a process's cgroup. On cgroup v1, the path is in the hierarchy that has `controller`.
std::string cgroup_path_of(pid_t pid, std::string_view controller);

/// Opens the cgroup of a container that has not started yet. Throws unless that cgroup holds the container's first
/// process and nothing else, since a fence or a limit on the worker's own cgroup would outlast the job.
/// `owner` is the user who has started the container.
Cgroup own_cgroup_of(pid_t container, std::string_view controller, uid_t owner);

/// Returns the only process in a cgroup. Returns 0 if the cgroup has no process, several, or cgroups below it.
pid_t only_process_in(const Fd& cgroup);

/// Returns the directory of the cgroup v2 with this path.
std::string cgroup_directory(const std::string& path);
/// Writes text to a file of the cgroup v2 with this path. Returns whether the kernel accepted the write.
bool write_to_cgroup(const std::string& path, const char* file, std::string_view text);
/// Makes and opens a cgroup. The last part of `directory` must be `prefix`, the maker's pid and a suffix. May first
/// remove the empty cgroups beside it that have the same prefix and whose makers have gone.
Fd make_cgroup(const std::string& directory, std::string_view prefix);
/// Removes a cgroup and any below it, such as podman makes, unless they have a process. Returns whether the cgroup is
/// gone.
bool remove_cgroup(const std::string& directory);
/// Delegates a cgroup as systemd would, so that the user can make cgroups below it and end its processes.
void delegate(const Fd& cgroup, uid_t user);

/// Returns the path of the cgroup that systemd delegates to a user who is logged in or lingers.
std::string user_manager_cgroup(uid_t uid);
/// Returns the controllers that the cgroup v2 with this path can use.
Strings controllers_of(const std::string& path);

/// A temporary cgroup below this process's own, which the destructor removes. On cgroup v1 it is in the devices
/// hierarchy. Needs root.
class ScratchCgroup {
 public:
  ScratchCgroup();
  /// Makes the cgroup below `parent` instead of below this process's own.
  explicit ScratchCgroup(const std::string& parent);
  ScratchCgroup(const ScratchCgroup&) = delete;
  ScratchCgroup& operator=(const ScratchCgroup&) = delete;
  ~ScratchCgroup();

  [[nodiscard]] const Cgroup& cgroup() const { return cgroup_; }
  /// Moves a process into the cgroup. The default, 0, means the calling process.
  void enter(pid_t pid = 0) const;

 private:
  std::string directory_;
  Cgroup cgroup_;
};

}  // namespace gpuslot
