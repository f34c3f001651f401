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
  bool reserved = false;  ///< enough GPUs are free, but earlier waiters have reserved them
  std::string also;       ///< for whom they are reserved, or that the user has all the slots that one may have
  std::optional<uid_t> reserved_by;  ///< the user of that waiter, whose name takes I/O to find
  bool over_limit = false;           ///< its user has all the slots that one may have
};

struct Wait {
  Obstacles obstacles;
  Strings reservers;              ///< the ids of the waiters whose claims keep it from GPUs that are free
  bool needs_polling = false;     ///< what it waits for can end with no event
  std::optional<Duration> until;  ///< the uptime at which it is refused
  Duration longest_gap{};         ///< as in Turn

  /// Whether a later request that can_wait_behind this one has to wait too, with this time limit. A shorter one may fit
  /// a gap.
  [[nodiscard]] bool holds_for(std::optional<Duration> time_limit) const {
    return !time_limit || *time_limit > longest_gap;
  }
};

struct Refuse {
  Exit code = Exit::failed;
  std::string why;  ///< "" where its time has run out, and the obstacles say why
  Obstacles obstacles;
};

using Decision = std::variant<Grant, Wait, Refuse>;

/// How often the host is looked at again for what sends no event.
constexpr Duration polling_interval = std::chrono::seconds(1);

/// Earlier waiters are served first. One that has to wait reserves the free GPUs that it needs, so that it cannot be
/// starved; but not while it is paused, or needs a GPU that is not usable.
Decision decide(const Situation& situation, const LeaseRequest& request);

/// Whether nothing matters to the request until this earlier waiter leaves or pauses.
bool can_wait_behind(const Inventory& inventory, const Waiter& waiter, const LeaseRequest& request);

/// False if it takes a lease over or is inside a job. Foreign use and the host's queue then do not matter to it.
bool competes_for_gpus(const Leases& leases, const LeaseRequest& request);

/// Whether it is prestart's request for the lease that precreate has got.
bool takes_over_a_lease(const Leases& leases, const LeaseRequest& request);

}  // namespace gpuslot
