#pragma once

#include "sys/units.hpp"

namespace gpuslot {

/// Time since boot, for deadlines: setting the clock does not move it, and it is the same in every time namespace.
Duration uptime();
std::chrono::microseconds exact_uptime();
/// Time since boot, without the time for which the host was suspended.
Duration time_awake();
/// Time since 1970, for people.
Duration unix_time();

/// The milliseconds from now to a deadline, as poll takes them: -1 for no deadline.
int poll_timeout(std::optional<Duration> deadline);

}  // namespace gpuslot
