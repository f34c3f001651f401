// The front end for jobs outside a container.
#pragma once

#include "client/acquire.hpp"
#include "faults/verdict.hpp"

namespace gpuslot {

struct JobOptions {
  Strings requests{"any"};
  std::optional<Duration> wait;  ///< how long to wait for GPUs; nullopt for no limit
  bool verbose = false;
  std::uint64_t min_vram = 0;
  std::uint64_t vram = 0;  ///< the job's share of one GPU's memory
  std::string name;
  std::optional<Duration> time_limit;
  std::optional<Duration> idle_limit;
  bool exclusive = false;
  bool fence = false;  ///< insist on a fence and the slots' limits
  bool no_fence = false;
  bool for_containers = false;
  bool standby = false;
  bool dies_with_parent = false;
  bool requeues = false;  ///< queue the job again after a failure that is the host's
  bool probe = false;     ///< probe the GPUs first, and wait for others if they fail
  std::optional<int> fault_code;
  std::optional<Selectors> selectors;
  bool goes_first = false;
  std::vector<Predecessor> after;
  Strings as_given;    ///< all these options as arguments of `run`, for `retry`
  unsigned words = 0;  ///< see Holder::words
  std::string id;      ///< the job's id; "" for a new one
  /// Set only for a detached job. It is called when the job gets a place in the queue, and when the job has its GPUs.
  std::function<void()> accepted;
  /// Set only for a detached job. It is called with whether the job has passed, and again if that result changes.
  std::function<void(bool)> note_result;

  [[nodiscard]] bool is_detached() const { return static_cast<bool>(accepted); }
};

/// A job's GPUs, as its processes need to know them.
struct JobGpus {
  std::string description;
  Strings nodes;
  Strings devices;  ///< what follows --device, for exactly these GPUs
  Environment variables;
};
JobGpus describe_gpus(const Inventory& inventory, const Selection& gpus, bool fenced);

struct Job {
  request::Ask request;
  Connection service;
  Acquired held;
  JobGpus gpus;
  std::optional<Duration> told_limit;  ///< the shortened time limit that the user has been warned of
};

// The steps that `run` and `acquire` have in common. If one of them throws, call give_up().

/// Makes a job and its request. The job is named after its program, unless the options give a name.
Job new_job(const JobOptions& options, const std::string& program);
/// Waits for GPUs and takes their lease. `front_end` names the holder's process, or makes that process when GPUs are
/// offered.
void take_gpus(Job& job, StoredInventory stored, const JobOptions& options, FrontEnd front_end);
/// Works out the job's variables, and has the lease logged with these notes.
void begin_job(Job& job, const JobOptions& options, const Strings& notes = {});

/// Warns if the slots would cut the job's time limit short. Returns the shorter limit if it is certain to apply.
std::optional<Duration> warn_if_limit_is_cut(const Inventory& inventory, const JobOptions& options);

/// Waits until a job with these options could start at once. It takes no lease.
void wait_for_gpus(const JobOptions& options);

}  // namespace gpuslot
