// A process in foreign use of a GPU, as the log and the stored files name it.
#pragma once

#include "leases/event.hpp"

namespace gpuslot {

/// A process that uses a GPU on which it has no lease.
struct ForeignProcess {
  ProcessId process;
  std::optional<uid_t> uid;  ///< nullopt if the user is hidden, as by a user namespace
  std::string command;       ///< the process's name, never its arguments, which may hold secrets
  Strings slots;
  std::vector<GpuId> gpus;

  [[nodiscard]] bool is_same(const ForeignProcess& other) const;
  /// Returns text such as "process 4711 (python3) of ci3".
  [[nodiscard]] std::string describe() const;
};
using ForeignProcesses = std::vector<ForeignProcess>;

Json foreign_process_json(const ForeignProcess& process);
/// Parses what foreign_process_json has made. Throws on anything malformed.
ForeignProcess parse_foreign_process(const Json& json);
/// Adds the process to the list, unless the list has it already.
void add_foreign_process(ForeignProcesses& list, const ForeignProcess& process);

/// Makes an event about the process, giving the process's user by local name.
Event foreign_event(EventType type, const ForeignProcess& process);

}  // namespace gpuslot
