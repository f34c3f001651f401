// Closing slots to new holders, and opening them again.
#pragma once

#include <functional>

#include "hardware/gpu.hpp"
#include "sys/text.hpp"
#include "sys/units.hpp"

namespace gpuslot {

/// For root. Each returns the GPUs that the names stand for.
std::vector<GpuId> take_offline(const Strings& slots, const std::string& reason);
/// Clears the offline and the unhealthy marks.
std::vector<GpuId> put_online(const Strings& slots);

/// For root: admits nobody to these slots, or with none to the host, and returns when nothing works on them any more.
/// It reports each new thing that it waits for. If the wait runs out it throws Exit::timed_out, and they stay drained.
void drain(const Strings& slots, const std::string& reason, std::optional<Duration> wait,
           const std::function<void(const std::string&)>& report);

/// Undoes that, and leaves offline and unhealthy marks as they are.
void resume(const Strings& slots);

}  // namespace gpuslot
