// Root's examination of a holder's cards. The service has it done in a child.
#pragma once

#include "client/protocol.hpp"
#include "faults/kernel_faults.hpp"
#include "faults/verdict.hpp"
#include "observe/observe.hpp"

namespace gpuslot {

struct Examined {
  Verdict verdict;
  Strings owed;  ///< the slots that cannot be probed yet though work on them has failed, or that may share an outage
};

/// The one that `health.after_job` asks for.
Examination examination_after(const HealthSettings& health, bool failed);

/// Examines the cards of a live lease. It takes faulty ones out, and logs the fault.
Examined examine_holder(const Inventory& inventory, const Lease& lease, Examination examination);

/// The same at a lease's end, but not for a holder that has passed, if neither the quick checks nor the kernel's log
/// have anything against its cards. That one learns only of the trespassers that have been seen already.
/// `news` is a reader that lives long, and so has only the new records left to read.
Examined examine_at_end(const Inventory& inventory, const Lease& lease, bool failed, KernelLog& news);

/// For the service, while the holders run: reads on in the kernel's log, and returns the faults of the leased GPUs. It
/// logs those that are new.
std::vector<CardFault> watch_leased_cards(const Inventory& inventory, KernelLog& news, const IsStuck& is_stuck);

}  // namespace gpuslot
