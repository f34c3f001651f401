// What every program needs of a scheduler, the hook too. scheduler_tools.hpp has what only the command needs.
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
  /// Those that name a file which gpus_of_job reads.
  Strings file_variables;
  /// Takes out the variables that the job has only inherited from another.
  void (*drop_inherited)(Variables& env, const std::vector<pid_t>& ancestors) = nullptr;
  /// Nothing where the variables are of no job, or the scheduler does not hand out this host's GPUs.
  /// Throws if they name a GPU that cannot be told for sure.
  std::optional<Selection> (*gpus_of_job)(const Variables& env, const Inventory& inventory,
                                          const HostFiles& host) = nullptr;
  /// The job's id if the scheduler may put other jobs on its GPUs, or else "".
  std::string (*sharing_job)(const Variables& env) = nullptr;
  /// Whether it is the process that starts and watches one of its jobs. Any user can tell.
  bool (*is_supervisor)(pid_t pid) = nullptr;
  /// The cgroups of its daemon and of all its jobs; none if it is not installed.
  Strings (*cgroups)() = nullptr;
  /// The supervisor of the job whose cgroup this process is in, or 0. A login that a job has adopted is not its child.
  pid_t (*supervisor_by_cgroup)() = nullptr;
};

/// From the list in src/schedulers/CMakeLists.txt.
std::span<const Scheduler> schedulers();

inline std::string value_of(const Variables& env, const char* name) { return env.contains(name) ? env.at(name) : ""; }

/// For gpus_of_job: says which variable could not be understood, and what to look at.
inline Error unknown_gpus(const Variables& env, const char* name, const Error& cause, std::string_view see) {
  return Error(fmt::format("cannot tell which GPUs {}={} means: {}. See: {}", name, value_of(env, name).substr(0, 200),
                           cause.what(), see));
}

}  // namespace gpuslot
