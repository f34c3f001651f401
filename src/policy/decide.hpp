// Whether a request is served now, and if not, what it must wait for. Every waiter runs this same pure function on the
// same files, so no process has to run the queue.
#pragma once

#include <span>
#include <variant>

#include "policy/capacity.hpp"
#include "policy/lease.hpp"
#include "policy/order.hpp"
#include "sys/error.hpp"

namespace gpuslot {

struct Grant {
  Selection gpus;
  Lease lease;
  bool is_new = true;             ///< false if the process has this lease already
  std::optional<Lease> based_on;  ///< the job, or the `starting` lease, without which the grant does not hold
};

/// All that can change a decision to wait. Nothing else needs to wake the waiter.
struct Watch {
  bool table = false;           ///< a lease or a waiter is removed, or the inventory or the marks change
  Leases holders;               ///< all processes of one of these have ended
  std::vector<Waiter> waiters;  ///< one of these leaves the queue, dies, pauses or finds the rules changed
  std::optional<Duration> time;

  void at(Duration moment) { time = std::min(time.value_or(moment), moment); }
  void until_ended(const Lease& lease);
};

/// Why a request is not served now.
struct Obstacles {
  Selection candidates;
  bool reserved = false;  ///< enough GPUs are free, but earlier waiters have reserved them
  std::string also;       ///< for whom they are reserved, or that the user has all the slots that one may have
  std::optional<uid_t> reserved_by;  ///< the user of that waiter, whose name takes I/O to find
};

struct Wait {
  Watch watch;
  Obstacles obstacles;
};

struct Refuse {
  Exit code = Exit::failed;
  std::string why;  ///< "" where its time has run out, and the obstacles say why
  Obstacles obstacles;
};

using Decision = std::variant<Grant, Wait, Refuse>;

/// How often the first waiters look again at what sends no event.
constexpr Duration polling_interval = std::chrono::seconds(1);

/// Earlier waiters are served first. One that has to wait reserves the free GPUs that it needs, so that it cannot be
/// starved; but not while it is paused, or needs a GPU that is not usable.
/// In the order of arrival, more waiters after those given can only turn a grant into a wait, so a caller may stop
/// reading at a wait.
Decision decide(const Situation& situation, const LeaseRequest& request);

/// Whether nothing matters to the request until this earlier waiter leaves or pauses.
bool can_wait_behind(const Inventory& inventory, const Waiter& waiter, const LeaseRequest& request);

/// False if it takes a lease over or is inside a job. Foreign use and the host's queue then do not matter to it.
bool competes_for_gpus(const Leases& leases, const LeaseRequest& request);

}  // namespace gpuslot
