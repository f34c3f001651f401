// The cgroup that `run` makes for its command, where its user may make one. Elsewhere the service makes the cgroup.
#pragma once

#include "client/acquire.hpp"

namespace gpuslot {

/// A job's cgroup is a child of its caller's cgroup, with two exceptions. It goes beside the cgroup of a job that the
/// new job does not join. And it goes elsewhere if the slots have limits, since those need controllers, which a cgroup
/// that has processes cannot give to its children.
struct JobCgroup {
  std::string name;
  std::string path;  ///< "" if the cgroup has not been made
  Fd directory;
  bool needs_scope = false;  ///< systemd is to make the cgroup, once the command has a process
  /// Empty below another job's or a scheduler's cgroup, whose own limits apply.
  Limits limits;
};

/// Returns whether the cgroup with this path is a job's cgroup, or is below one.
bool is_within_a_job(const std::string& cgroup);

/// Chooses where the job's cgroup goes, and makes it if this user may. An empty `offered` gives the cgroup for a job
/// that has no limits and joins no other job.
JobCgroup prepare_job_cgroup(const Acquired& offered, bool in_schedulers_job);

/// Returns whether a fence around this process hides every GPU except these.
bool are_other_gpus_hidden(const Inventory& inventory, const Selection& gpus);

}  // namespace gpuslot
