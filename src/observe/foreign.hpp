// The processes that use a GPU with no lease on it, by name. This is slower and surer than what a pick looks for.
#pragma once

#include "leases/foreign_process.hpp"
#include "observe/use.hpp"

namespace gpuslot {

struct ForeignUse {
  ForeignProcesses processes;
  Leases leases;  ///< those that lasted from before the search until after it
};

/// As they are now. A process counts only if it had no lease both before and after its use was seen, so neither a
/// holder that has just started nor one that has just ended is among them. `health.foreign` can turn it off.
ForeignUse find_foreign_use(const Inventory& inventory, const Selection& gpus, const UseSearch& search);

/// With no GPUs yet. Nothing if it has ended, or is ending.
std::optional<ForeignProcess> name_process(pid_t pid);
/// The same process, as a user of these GPUs alone.
ForeignProcess on_gpus(ForeignProcess process, const Inventory& inventory, const Selection& gpus);

/// With all that this program can ask.
inline UseSearch full_search() { return {.ask_libraries = ask_linked_libraries, .depth = UseSearch::Depth::all}; }

}  // namespace gpuslot
