// The front end for jobs outside a container.
#pragma once

#include "faults/verdict.hpp"
#include "inventory/machine_size.hpp"
#include "leases/acquire.hpp"

namespace gpuslot {

struct JobOptions {
  Strings requests{"any"};
  std::optional<Duration> wait;  ///< nothing for no limit
  bool verbose = false;
  std::uint64_t min_vram = 0;
  std::string name;
  std::optional<Duration> time_limit;
  bool exclusive = false;
  bool fence = false;
  bool standby = false;
  bool probe = false;  ///< probe the GPUs first, and wait for others if they fail
  std::optional<int> fault_code;

  [[nodiscard]] Needs needs() const { return {.requests = requests, .min_vram = min_vram}; }
};

/// A GPU as a program in this job must ask for it.
struct NumberedGpu {
  std::string type;       ///< its architecture, or else its vendor
  std::size_t index = 0;  ///< among those of its vendor that the job's variables show
};

/// A job's GPUs, as its processes need to know them.
struct JobGpus {
  std::string description;
  Strings nodes;
  Strings devices;  ///< what follows --device, for exactly these GPUs
  Environment variables;
  // Only from own_gpus.
  std::vector<NumberedGpu> numbered;
  std::vector<Gpu> gpus;
  std::optional<MachineSize> machine;  ///< for GPUs that are bound to vfio-pci
};

struct Job {
  Acquired held;
  JobGpus gpus;
};

/// What `run` and `acquire` each do around the lease. Either step may throw to refuse the job.
struct JobSteps {
  /// Names the holder's processes, the first of which may itself belong to a job.
  std::function<void(const Inventory&, LeaseRequest&)> before;
  std::function<void(Job&)> after;
};

/// Takes a lease, and logs it or the refusal. The options' name goes before `name`.
Job start_job(const JobOptions& options, const std::string& name, const JobSteps& steps);

/// For a process that is running already.
Job acquire_for(const JobOptions& options, pid_t pid);
/// Gives back what acquire_for took. The lease of `run` or of a container ends with its processes.
/// It prints the verdict, and returns whether there was anything. With no exit code, the work counts as passed.
bool release_for(pid_t pid, std::optional<int> exit_code = std::nullopt);
/// The verdict on the GPUs of the job that has this process as its holder or its command, after work that ended with
/// this code. The lease goes on.
Verdict verdict_for(pid_t pid, int exit_code);
/// Returns once a job would not have to wait.
void wait_for_gpus(const JobOptions& options);

/// Those that this process has from its job or its scheduler. Throws if there are none.
JobGpus own_gpus();

}  // namespace gpuslot
