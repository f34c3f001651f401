// A process in foreign use of a GPU, as the log and the stored files name it.
#pragma once

#include "leases/event.hpp"

namespace gpuslot {

/// A process that uses a GPU on which it has no lease.
struct ForeignProcess {
  ProcessId process;
  std::optional<uid_t> uid;  ///< a user namespace hides it
  std::string command;       ///< its name, and never its arguments, which may hold secrets
  Strings slots;
  std::vector<GpuId> gpus;

  [[nodiscard]] bool is_same(const ForeignProcess& other) const;
  /// "process 4711 (python3) of ci3".
  [[nodiscard]] std::string describe() const;
};
using ForeignProcesses = std::vector<ForeignProcess>;

Json foreign_process_json(const ForeignProcess& process);
/// Throws on anything malformed.
ForeignProcess parse_foreign_process(const Json& json);
/// Adds it, unless that process is in the list.
void add_foreign_process(ForeignProcesses& list, const ForeignProcess& process);

/// An event about the process, with its user's local name.
Event foreign_event(EventType type, const ForeignProcess& process);

}  // namespace gpuslot
