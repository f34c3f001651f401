#pragma once

#include <deque>
#include <set>

#include "policy/decide.hpp"

namespace gpuslot::simulation {

/// A request as the oracle reads it, made beside its text and not by the product's parser.
struct Wanted {
  Selection gpus;               ///< exactly these
  std::vector<Selection> pool;  ///< or `count` of these slots
  unsigned count = 0;
  std::size_t slots = 0;  ///< how many it would hold in all
};

/// What a process saw when it last looked.
struct Observation {
  Leases leases;
  Conditions conditions;
  std::uint64_t table_events = 0;
  std::uint64_t marks_version = 0;
  std::uint64_t changes = 0;
  std::uint64_t leases_made = 0;
  Duration time{};
};

/// A process that has asked for GPUs, and does not have them yet.
struct Client {
  enum class Next { observe, commit, sleep };

  LeaseRequest request;
  Wanted wanted;
  bool watchable = true;
  bool paused = false;
  unsigned pauses = 0;
  std::uint64_t ticket = 0;  ///< 0 until it joins the queue
  Next next = Next::observe;
  Observation seen;
  Watch watch;
  std::vector<unsigned> pauses_seen;  ///< of each of watch.waiters

  std::optional<Duration> entitled_since;  ///< for the oracle
  std::set<uid_t> overtaken_by;            ///< likewise
};

/// The truth about the simulated host.
struct Host {
  Inventory inventory;
  Duration now{};
  Leases leases;               ///< the live ones
  std::deque<Client> clients;  ///< those with a ticket are in its order
  std::vector<State> faults;   ///< by GPU: what comes and goes with no event
  std::vector<bool> offline;
  LastServed served;
  bool lock_is_stuck = false;

  std::uint64_t table_events = 0;  ///< what inotify would have reported
  std::uint64_t marks_version = 0;
  std::uint64_t changes = 0;  ///< of any kind that bears on a decision
};

}  // namespace gpuslot::simulation
