#pragma once

#include "sys/units.hpp"

namespace gpuslot {

/// Returns the time since boot, which deadlines are measured in. Setting the clock does not move this time, and it is
/// the same in every time namespace.
Duration uptime();
std::chrono::microseconds exact_uptime();
/// Returns the time since boot, without the time for which the host was suspended.
Duration time_awake();
/// Returns the time since 1970, for times that are shown to people.
Duration unix_time();

/// Returns the milliseconds from now until `deadline`, an uptime, as poll takes them: -1 if there is no deadline.
int poll_timeout(std::optional<Duration> deadline);

}  // namespace gpuslot
