#pragma once

#include <deque>
#include <set>

#include "policy/decide.hpp"
#include "policy/end.hpp"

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

/// The processes of a lease that has been granted, whether or not that lease is still held.
struct Body {
  enum class Leftover { none, idle, at_work };  ///< one that is at work has the GPU open

  Lease lease;
  bool has_file = true;
  bool main = true;
  Vitals::Supervisor monitor = Vitals::Supervisor::running;
  Leftover leftover = Leftover::none;
  bool fence_is_open = true;
  bool is_judged = false;
  std::size_t step = 0;  ///< of its end, which its monitor or the health service takes next
  bool service_asked = false;
  Duration next_attempt{};
  std::optional<Duration> done_since;  ///< for the oracle

  /// Whether a process of its has a GPU open, or could open one.
  [[nodiscard]] bool can_reach_gpus() const {
    return main || leftover == Leftover::at_work || (leftover == Leftover::idle && fence_is_open);
  }
};

/// The truth about the simulated host.
struct Host {
  Inventory inventory;
  Duration now{};
  Leases leases;  ///< the live ones
  std::vector<Body> bodies;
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
