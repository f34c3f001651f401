// What a monitor has seen of its holder's idle time. It is a file beside the lease, as others than the monitor report
// on a lease and may end it.
#pragma once

#include "leases/log.hpp"

namespace gpuslot {

/// No monitor looks at a younger lease, so a short job pays for none of this.
constexpr Duration earliest_idle_note(100);

struct IdleNote {
  IdleTime time;
  Duration forfeit_since{};  ///< the uptime from which its slot's limit lets a waiter have it warned; 0 if it does not
};

/// It never throws.
void store_idle_note(const Lease& lease, const IdleNote& note);
/// An empty one if there is none of the lease's owner.
IdleNote load_idle_note(const Lease& lease);
void remove_idle_note(const Lease& lease);

}  // namespace gpuslot
