// All that `status` shows, and its two forms.
#pragma once

#include "leases/foreign_process.hpp"
#include "observe/readings.hpp"
#include "policy/forecast.hpp"
#include "sys/json.hpp"

namespace gpuslot::cli {

struct ShownHost : HostStatus {
  ForeignProcesses trespassers;
  std::map<std::string, Duration> logged_faults;  ///< only if a slot needs them
  std::vector<Outlook> outlooks;                  ///< one for each of `queue`

  /// The time since 1970 at which the slot became offline, unhealthy or missing, if that is known.
  [[nodiscard]] std::optional<Duration> since(const Slot& slot, const SlotStatus& status) const;
  /// The lease that the service measures for this one: the job around it, or else itself.
  [[nodiscard]] const Lease& measured(const Lease& lease) const;
  [[nodiscard]] std::vector<pid_t> foreign_pids(const Slot& slot) const;
  /// What the configuration says of the queue, the limits and who may have which slot.
  [[nodiscard]] Strings rules() const;
};

ShownHost look_at_host();

/// With a `now` of 0, it has nothing that changes with time alone.
Json status_json(const ShownHost& host, const Readings& readings, Duration now);

/// It shortens the queue first to fit into so many lines, and the slots last.
std::string status_text(const ShownHost& host, const Readings& readings, std::size_t lines = SIZE_MAX);

}  // namespace gpuslot::cli
