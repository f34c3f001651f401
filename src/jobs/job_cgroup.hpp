// The cgroup that `run` makes for its command, where its user may. Elsewhere the service makes it.
#pragma once

#include "client/acquire.hpp"

namespace gpuslot {

/// It is a child of its caller's, but for two cases. It goes beside the cgroup of a job that it does not join. And
/// slots with limits need controllers, which a cgroup that has processes cannot give to its children.
struct JobCgroup {
  std::string name;
  std::string path;  ///< "" if it has not been made
  Fd directory;
  bool needs_scope = false;  ///< systemd is to make it, once the command has a process
  Limits limits;             ///< none below another job's or a scheduler's cgroup, whose own apply
};

/// Whether the cgroup with this path is a job's, or below one.
bool is_within_a_job(const std::string& cgroup);

/// With no offer, it is for a job that has no limits and joins no other.
JobCgroup prepare_job_cgroup(const Acquired& offered, bool in_schedulers_job);

/// Whether a fence round this process leaves it these GPUs and no others.
bool are_other_gpus_hidden(const Inventory& inventory, const Selection& gpus);

}  // namespace gpuslot
