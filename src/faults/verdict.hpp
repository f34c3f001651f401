// Whether a holder's cards work, and the evidence.
#pragma once

#include "policy/lease.hpp"

namespace gpuslot {

struct Verdict {
  Strings faults;     ///< none if the cards work
  Strings messages;   ///< the kernel's, about those cards during the lease
  Strings notes;      ///< what else there is to say, such as why no probe ran
  bool busy = false;  ///< the answer to Examination::busy

  [[nodiscard]] bool is_faulty() const { return !faults.empty(); }
  /// As the job is told.
  [[nodiscard]] Strings lines() const;
};

/// False for a holder that has passed on cards that pass the quick checks, which then costs it nothing more.
bool needs_verdict(const Inventory& inventory, const Lease& lease, bool failed);

/// Each of these takes faulty cards out, and logs the fault. The lease must still be held. Neither throws.
Verdict verdict_after(const Lease& lease, bool failed);
Verdict verdict_before(const Lease& lease);

}  // namespace gpuslot
