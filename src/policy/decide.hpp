// Whether one request is served now, and if not, why.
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
  bool is_new = true;  ///< false if the process has this lease already
};

/// Why a request is not served now.
struct Obstacles {
  Selection candidates;
  bool reserved = false;             ///< enough GPUs are free, but earlier waiters have reserved them
  std::string also;                  ///< a further obstacle in words, such as a reservation or the user's limit
  std::optional<uid_t> reserved_by;  ///< the user of the reserving waiter; a uid, since finding the name takes I/O
  bool over_limit = false;           ///< the request's user holds all the slots that one user may
};

struct Wait {
  Obstacles obstacles;
  Strings reservers;              ///< the ids of the waiters whose claims keep the request from free GPUs
  bool needs_polling = false;     ///< an obstacle can end with no event
  std::optional<Duration> until;  ///< the uptime at which the request is refused
  Duration longest_gap{};         ///< as in Turn

  /// Returns whether a later request with this time limit has to wait too, given that can_wait_behind holds for it. A
  /// request with a short enough limit may fit a gap instead.
  [[nodiscard]] bool holds_for(std::optional<Duration> time_limit) const {
    return !time_limit || *time_limit > longest_gap;
  }
};

struct Refuse {
  Exit code = Exit::failed;
  std::string why;  ///< "" if the request's time has run out; `obstacles` then says why
  Obstacles obstacles;
};

using Decision = std::variant<Grant, Wait, Refuse>;

/// How often the host is looked at again for changes that send no event.
constexpr Duration polling_interval = std::chrono::seconds(1);

/// Decides whether the request is granted, waits or is refused. Earlier waiters are served first. A waiter reserves the
/// free GPUs that it needs, so that it cannot be starved; but not while it is paused, or needs a GPU that is not
/// usable.
Decision decide(const Situation& situation, const LeaseRequest& request);

/// Returns whether the request is so like this earlier waiter that it needs no decision of its own until the waiter
/// leaves or pauses.
bool can_wait_behind(const Inventory& inventory, const Waiter& waiter, const LeaseRequest& request);

/// Returns false if the request takes a lease over or is inside a job. Foreign use and the host's queue then do not
/// matter to the request.
bool competes_for_gpus(const Leases& leases, const LeaseRequest& request);

/// Returns whether the request is prestart's, for the lease that precreate has taken.
bool takes_over_a_lease(const Leases& leases, const LeaseRequest& request);

}  // namespace gpuslot
