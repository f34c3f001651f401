// The front end for jobs outside a container.
#pragma once

#include "leases/acquire.hpp"

namespace gpuslot {

struct JobOptions {
  Strings requests{"any"};
  std::optional<Duration> wait;  ///< nothing for no limit
  bool verbose = false;
  std::uint64_t min_vram = 0;

  [[nodiscard]] Needs needs() const { return {.requests = requests, .min_vram = min_vram}; }
};

/// A job's GPUs, as its processes need to know them.
struct JobGpus {
  std::string description;
  Strings nodes;
  Strings devices;  ///< what follows --device, for exactly these GPUs
  Environment variables;
};

struct Job {
  Acquired held;
  JobGpus gpus;
};

/// Takes a lease for these processes, the first of which may itself belong to a job. Logs it, or the refusal.
Job start_job(const JobOptions& options, const std::string& name, const std::vector<ProcessId>& processes);

/// For a process that is running already.
Job acquire_for(const JobOptions& options, pid_t pid);
/// Gives back what acquire_for took. The lease of `run` or of a container ends with its processes.
void release_for(pid_t pid);

/// Returns once a job would not have to wait.
void wait_for_gpus(const JobOptions& options);

/// Those that this process has from its job or its scheduler. Throws if there are none.
JobGpus own_gpus();

}  // namespace gpuslot
