// Root's examination of a holder's cards. The service runs each examination in a child process.
#pragma once

#include "client/protocol.hpp"
#include "faults/kernel_faults.hpp"
#include "faults/verdict.hpp"
#include "observe/observe.hpp"

namespace gpuslot {

struct Examined {
  Verdict verdict;
  /// The slots that are still owed a probe: those that cannot be probed yet though work on them has failed, and those
  /// that may share an outage.
  Strings owed;
};

/// Returns the examination that `health.after_job` asks for after work that has passed or failed.
Examination examination_after(const HealthSettings& health, bool failed);

/// Examines the cards of a live lease. Takes faulty cards out of service, and logs their faults.
Examined examine_holder(const Inventory& inventory, const Lease& lease, Examination examination);

/// Calls examine_holder at a lease's end. The examination is skipped if the holder has passed, `health.after_job` is
/// not `always`, and neither the quick checks nor the kernel's log show a problem. The verdict then has only the
/// trespassers that were seen earlier. `news` is a long-lived reader, so only the new records are left to read.
Examined examine_at_end(const Inventory& inventory, const Lease& lease, bool failed, KernelLog& news);

/// Reads the new records of the kernel's log, and returns the faults of the leased GPUs. Logs the faults that are new.
/// The service calls this while holders run.
std::vector<CardFault> watch_leased_cards(const Inventory& inventory, KernelLog& news, const IsStuck& is_stuck);

}  // namespace gpuslot
