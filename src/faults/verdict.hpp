// Whether a holder's cards work, and the evidence.
#pragma once

#include "hardware/work.hpp"
#include "leases/sightings.hpp"

namespace gpuslot {

struct Verdict {
  Strings faults;              ///< none if the cards work
  Strings messages;            ///< the kernel's, about those cards during the lease
  Strings notes;               ///< what else there is to say, such as why no probe ran
  bool busy = false;           ///< the answer to Examination::busy or Examination::news
  std::vector<pid_t> working;  ///< the holder's processes that have the GPU open, and so have kept it from being probed
  ForeignProcesses trespassers;   ///< all that were seen during the lease
  std::optional<WorkSigns> work;  ///< the answer to Examination::work

  [[nodiscard]] bool is_faulty() const { return !faults.empty(); }
  /// Whether a failure of the holder's counts as the host's.
  [[nodiscard]] bool blames_host() const { return is_faulty() || !trespassers.empty(); }
  /// What the job is told of its trespassers.
  [[nodiscard]] Strings trespass_lines() const;
  /// As the job is told.
  [[nodiscard]] Strings lines() const;
};

/// As verdict_after, but not for a holder that has passed, if neither the quick checks nor the kernel's log have
/// anything against its cards. That one learns only of the trespassers that have been seen already.
Verdict verdict_if_needed(const Inventory& inventory, const Lease& lease, bool failed);

/// Each of these takes faulty cards out, and logs the fault. The lease must still be held. Neither throws.
Verdict verdict_after(const Lease& lease, bool failed);
Verdict verdict_before(const Lease& lease);

}  // namespace gpuslot
