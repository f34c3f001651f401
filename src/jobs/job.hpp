// The front end for jobs outside a container.
#pragma once

#include "client/acquire.hpp"
#include "faults/verdict.hpp"

namespace gpuslot {

struct JobOptions {
  Strings requests{"any"};
  std::optional<Duration> wait;  ///< nothing for no limit
  bool verbose = false;
  std::uint64_t min_vram = 0;
  std::uint64_t vram = 0;  ///< its share of one GPU
  std::string name;
  std::optional<Duration> time_limit;
  std::optional<Duration> idle_limit;
  bool exclusive = false;
  bool fence = false;  ///< insist on a fence and the slots' limits
  bool no_fence = false;
  bool for_containers = false;
  bool standby = false;
  bool dies_with_parent = false;
  bool requeues = false;  ///< after a failure that is the host's
  bool probe = false;     ///< probe the GPUs first, and wait for others if they fail
  std::optional<int> fault_code;
  std::optional<Selectors> selectors;
  bool goes_first = false;
  std::vector<Predecessor> after;
  Strings as_given;    ///< all of them as options of `run`, for `retry`
  unsigned words = 0;  ///< see Holder::words
  std::string id;      ///< by default, a new one
  /// For a detached job: called when it gets a place in the queue, and when it has its GPUs.
  std::function<void()> accepted;
  /// For a detached job: called with whether it has passed, and again if that turns out otherwise.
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
  std::optional<Duration> told_limit;  ///< that its user has been warned of
};

// The steps that `run` and `acquire` have in common. If one of them throws, call give_up().

/// Unless the options name it, it has its program's name.
Job new_job(const JobOptions& options, const std::string& program);
/// `front_end` names the holder's process, or makes it when GPUs are offered.
void take_gpus(Job& job, StoredInventory stored, const JobOptions& options, FrontEnd front_end);
/// Works out the variables, and has the lease logged with these notes.
void begin_job(Job& job, const JobOptions& options, const Strings& notes = {});

/// Says so if the slots would cut the job's time limit short. Returns the limit that is then certain.
std::optional<Duration> warn_if_limit_is_cut(const Inventory& inventory, const JobOptions& options);

/// Returns once a job would not have to wait.
void wait_for_gpus(const JobOptions& options);

}  // namespace gpuslot
