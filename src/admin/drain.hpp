#pragma once

#include <functional>

#include "sys/text.hpp"
#include "sys/units.hpp"

namespace gpuslot {

/// For root: admits nobody to these slots, or with none to the host, and returns when nothing works on them any more.
/// It reports each new thing that it waits for. If the wait runs out it throws Exit::timed_out, and they stay drained.
void drain(const Strings& slots, std::optional<Duration> wait, const std::function<void(const std::string&)>& report);

/// Undoes that, and leaves offline and unhealthy marks as they are.
void resume(const Strings& slots);

}  // namespace gpuslot
