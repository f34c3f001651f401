#pragma once

#include <optional>

#include "sys/fd.hpp"
#include "sys/units.hpp"

namespace gpuslot {

/// Answers fence requests on a listening socket, until it has been idle for the given time.
void serve_fences(const Fd& listener, const Fd& cgroups, std::optional<Duration> idle_time);

}  // namespace gpuslot
