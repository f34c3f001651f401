#pragma once

#include <functional>

#include "sys/error.hpp"
#include "sys/units.hpp"

namespace gpuslot {

struct CheckResult {
  Exit code;
  std::string text;
};

/// For root: checks and probes the named slot, or with "" every idle one, and reports on each as it is done.
/// Returns the worst of their exit codes.
Exit check_slots(const std::string& name, std::optional<Duration> wait,
                 const std::function<void(const std::string& slot, const CheckResult&)>& report);

}  // namespace gpuslot
