#pragma once

#include "confine/cgroup.hpp"
#include "inventory/inventory.hpp"

namespace gpuslot {

/// False on cgroup v1, and where the hierarchy is read-only, as in most containers.
bool jobs_can_have_cgroups();

/// The cgroup of the command of `run`. It is a child of its caller's, but for one case: slots with limits need
/// controllers, which a cgroup that has processes cannot give to its children.
class JobCgroup {
 public:
  /// Throws, with the fix, if the fence service is needed and down.
  JobCgroup(const std::string& id, bool in_schedulers_job);

  /// Chooses its place, and makes it if that can be done without help. Call this first.
  void prepare(const Inventory& inventory);

  /// The directory to start the command in; none if it has to be moved there later.
  [[nodiscard]] const Fd& directory() const { return directory_; }
  /// Where it is, or is expected to be; "" for none.
  [[nodiscard]] const std::string& path() const { return path_; }

  /// Puts the command of this lease, which has not started yet, in its cgroup. That goes beside any job's cgroup that
  /// our caller is in, but for those of the jobs `around` it. A job whose scheduler hides every other GPU needs none.
  void enter(pid_t command, const std::string& lease_file, const Inventory& inventory, const Selection& gpus,
             const Strings& around);
  /// The slots' limits; none below another job's or a scheduler's cgroup, whose own apply.
  [[nodiscard]] Limits limits_for(const Inventory& inventory, const Selection& gpus) const;

 private:
  [[nodiscard]] std::string below(const std::string& parent) const;

  std::string name_;
  std::string callers_;
  std::string path_;
  Fd directory_;
  bool in_schedulers_job_;
};

}  // namespace gpuslot
