// Finds and names the processes that use a GPU with no lease on it. This search is slower and surer than a pick's.
#pragma once

#include "leases/foreign_process.hpp"
#include "observe/use.hpp"

namespace gpuslot {

struct ForeignUse {
  ForeignProcesses processes;
  Leases leases;  ///< the leases that lasted from before the search until after it
};

/// Finds the present foreign use of these GPUs. A process counts only if it had no lease both before and after its use
/// was seen, so neither a holder that has just started nor one that has just ended counts. Finds nothing if
/// `health.foreign` is off.
ForeignUse find_foreign_use(const Inventory& inventory, const Selection& gpus, const UseSearch& search);

/// Describes process `pid`, leaving its lists of slots and GPUs empty. Returns nullopt if the process has exited or is
/// exiting.
std::optional<ForeignProcess> name_process(pid_t pid);
/// Returns a copy of `process` that lists only these GPUs and their slots.
ForeignProcess on_gpus(ForeignProcess process, const Inventory& inventory, const Selection& gpus);

/// Returns the most thorough search, which asks every vendor's library that this program can load.
inline UseSearch full_search() { return {.ask_libraries = ask_linked_libraries, .depth = UseSearch::Depth::all}; }

}  // namespace gpuslot
