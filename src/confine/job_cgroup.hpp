#pragma once

#include "confine/cgroup.hpp"
#include "inventory/inventory.hpp"

namespace gpuslot {

/// The cgroup of a job outside a container. Where it goes is settled before the job waits for its GPUs.
class JobCgroup {
 public:
  /// `stay_inside` is for a job within another, or within a scheduler's, whose cgroup and limits it must not leave.
  /// Throws, with the fix, where no fence can be had.
  JobCgroup(const Inventory& inventory, const std::string& id, bool stay_inside);

  /// The directory to start the command in; none if systemd is to make the cgroup, or there is to be none.
  [[nodiscard]] const Fd& directory() const { return directory_; }
  /// Fences the command, which has not started yet, and sets its slots' limits.
  void confine(pid_t command, const Inventory& inventory, const Selection& gpus) const;
  /// If no process is left in it.
  void remove() const;

 private:
  enum class Maker { ourselves, systemd, scheduler };

  void make_below(const std::string& parent);
  void start_scope(pid_t command, const Limits& limits) const;

  std::string name_;
  std::string path_;
  Fd directory_;
  Maker maker_ = Maker::ourselves;
  bool stays_inside_ = false;
};

bool is_in_a_jobs_cgroup();

}  // namespace gpuslot
