#pragma once

#include <functional>

#include "faults/verdict.hpp"
#include "sys/error.hpp"
#include "sys/units.hpp"

namespace gpuslot {

struct CheckResult {
  Exit code;
  std::string text;
  bool put_off = false;  ///< the slot was busy, so the probe did not run to its end
};

/// For root: checks and probes the named slot, or with "" every idle one, and reports on each as it is done.
/// Returns the worst of their exit codes.
Exit check_slots(const std::string& name, std::optional<Duration> wait,
                 const std::function<void(const std::string& slot, const CheckResult&)>& report);
/// The same for a member, through the health service. The named slots must be idle.
Exit check_as_member(const std::string& name,
                     const std::function<void(const std::string& slot, const CheckResult&)>& report);
/// The health service's side of that. It runs no recovery.
Verdict examine_idle_slot(const std::string& name, uid_t user);

}  // namespace gpuslot
