// The part of a scheduler's support that every program needs, including the hook. scheduler_tools.hpp has the part that
// only the command needs.
#pragma once

#include <span>

#include "hardware/host_files.hpp"
#include "inventory/inventory.hpp"
#include "sys/error.hpp"

namespace gpuslot {

struct Scheduler {
  std::string_view name;  ///< as people write it, and as a lease stores it
  /// A process that has one of these variables is in a job of this scheduler's.
  Strings job_variables;
  /// The variables that name a file which gpus_of_job reads.
  Strings file_variables;
  /// Takes out the variables that the job has only inherited from another job.
  void (*drop_inherited)(Variables& env, const std::vector<pid_t>& ancestors) = nullptr;
  /// Returns the job's GPUs. Returns nullopt if the variables are not a job's, or if the scheduler does not hand out
  /// this host's GPUs. Throws if the variables name a GPU that cannot be identified for sure.
  std::optional<Selection> (*gpus_of_job)(const Variables& env, const Inventory& inventory,
                                          const HostFiles& host) = nullptr;
  /// Returns the job's id if the scheduler may put other jobs on the same GPUs, or else "".
  std::string (*sharing_job)(const Variables& env) = nullptr;
  /// Returns whether `pid` is a process that starts and watches one of the scheduler's jobs. Works for any user.
  bool (*is_supervisor)(pid_t pid) = nullptr;
  /// Returns the cgroups of the scheduler's daemon and of all its jobs, or none if the scheduler is not installed.
  Strings (*cgroups)() = nullptr;
  /// Returns the supervisor of the job whose cgroup the calling process is in, or 0. A login that a job has adopted
  /// does not descend from the supervisor, so only the cgroup can tell.
  pid_t (*supervisor_by_cgroup)() = nullptr;
};

/// Returns the schedulers that src/schedulers/CMakeLists.txt lists.
std::span<const Scheduler> schedulers();

inline std::string value_of(const Variables& env, const char* name) { return env.contains(name) ? env.at(name) : ""; }

/// Makes the error that gpus_of_job throws, which says which variable could not be understood, and what to look at.
inline Error unknown_gpus(const Variables& env, const char* name, const Error& cause, std::string_view see) {
  return Error(fmt::format("cannot tell which GPUs {}={} means: {}. See: {}", name, value_of(env, name).substr(0, 200),
                           cause.what(), see));
}

}  // namespace gpuslot
