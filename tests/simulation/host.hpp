#pragma once

#include <deque>
#include <random>
#include <set>

#include "policy/core.hpp"

namespace gpuslot::simulation {

/// A request as the oracle reads it, made beside its text and not by the product's parser.
struct Wanted {
  Selection gpus;               ///< exactly these
  std::vector<Selection> pool;  ///< or `count` of these slots
  unsigned count = 0;
  std::size_t slots = 0;  ///< how many it would hold in all
};

/// A process that has asked for GPUs, and does not have them yet.
struct Client {
  LeaseRequest request;
  Wanted wanted;

  bool paused = false;
  bool has_asked = false;   ///< and the service has not lost its request since
  bool is_joining = false;  ///< it is to have the GPUs of a job or of a `starting` lease, and so has no claim to others
  std::optional<Lease> offer;

  std::optional<Duration> entitled_since;               ///< for the oracle
  std::optional<Duration> entitled_to_lingering_since;  ///< likewise
  std::set<uid_t> overtaken_by;                         ///< likewise
};

/// The processes of a lease that has been granted, whether or not that lease is still held.
struct Body {
  enum class Leftover { none, idle, at_work };  ///< one that is at work has the GPU open

  Lease lease;
  bool has_file = true;
  bool main = true;
  bool run = false;  ///< `gpuslot run` is alive
  bool has_reported = false;
  int exit_code = 0;
  Leftover leftover = Leftover::none;
  bool fence_is_open = true;
  bool is_judged = false;              ///< since it could last reach its GPUs, and with a probe if it has failed
  std::optional<Duration> done_since;  ///< for the oracle
  bool may_linger = false;             ///< likewise

  /// Whether a process of its has a GPU open, or could open one.
  [[nodiscard]] bool can_reach_gpus() const {
    if (lease.holder.kind == HolderKind::starting) return false;
    return main || leftover == Leftover::at_work || (leftover == Leftover::idle && fence_is_open);
  }
};

/// The truth about the simulated host.
struct Host {
  Inventory inventory;
  Duration now{};
  Leases leases;  ///< those that have a file, and those that are on offer
  std::map<std::string, Body> bodies;
  std::deque<Client> clients;  ///< those that have asked are in the order in which they did
  std::vector<State> faults;   ///< by GPU: what comes and goes with no event
  std::vector<bool> offline;
  LastServed served;
  bool service_is_down = false;
  std::uint64_t changes = 0;  ///< of any kind that bears on a decision

  [[nodiscard]] State state_of(std::size_t gpu) const {
    return std::max(faults[gpu], offline[gpu] ? State::offline : State::free);
  }
};

/// The same seed gives the same numbers with any C++ library, which std::uniform_int_distribution does not.
class Dice {
 public:
  explicit Dice(std::uint64_t seed) : numbers_(seed) {}
  std::size_t below(std::size_t end) { return numbers_() % end; }
  bool one_in(std::size_t count) { return below(count) == 0; }
  Duration up_to(Duration longest) { return Duration(below(static_cast<std::size_t>(longest.count()))); }

 private:
  std::mt19937_64 numbers_;
};

}  // namespace gpuslot::simulation
