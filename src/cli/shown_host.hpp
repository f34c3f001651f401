// Everything that `status` shows, and its text and JSON forms.
#pragma once

#include "leases/foreign_process.hpp"
#include "observe/readings.hpp"
#include "policy/forecast.hpp"
#include "sys/json.hpp"

namespace gpuslot::cli {

struct ShownHost : HostStatus {
  ForeignProcesses trespassers;
  std::map<std::string, Duration> logged_faults;  ///< by slot name; read only if a card fails the quick checks
  std::vector<Outlook> outlooks;                  ///< one for each waiter in `queue`

  /// Returns the Unix time at which the slot became offline, unhealthy or missing, or nullopt if the time is not known.
  [[nodiscard]] std::optional<Duration> since(const Slot& slot, const SlotStatus& status) const;
  /// Returns the lease whose use the service measures on behalf of `lease`: the job around it, or else `lease` itself.
  [[nodiscard]] const Lease& measured(const Lease& lease) const;
  [[nodiscard]] std::vector<pid_t> foreign_pids(const Slot& slot) const;
  /// Returns a phrase for each configured rule on the queue, the limits and who may have which slot.
  [[nodiscard]] Strings rules() const;
};

ShownHost look_at_host();

/// Returns the status as JSON. If `now` is 0, the result has nothing that changes with time alone.
Json status_json(const ShownHost& host, const Readings& readings, Duration now);

/// Returns the status as text. To fit into `lines` lines, the queue is shortened first and the table of slots last.
std::string status_text(const ShownHost& host, const Readings& readings, std::size_t lines = SIZE_MAX);

}  // namespace gpuslot::cli
