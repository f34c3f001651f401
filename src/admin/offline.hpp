// Closing slots to new holders, and opening them again.
#pragma once

#include <functional>

#include "hardware/gpu.hpp"
#include "sys/text.hpp"
#include "sys/units.hpp"

namespace gpuslot {

/// Marks the slots offline, and returns the GPUs that the names stand for. Only root may call this.
std::vector<GpuId> take_offline(const Strings& slots, const std::string& reason);
/// Clears the slots' offline and unhealthy marks, and returns the GPUs that the names stand for. Only root may call
/// this.
std::vector<GpuId> put_online(const Strings& slots);

/// Closes these slots to new holders, or the whole host if `slots` is empty, and returns when nothing works on them any
/// more. Reports each new thing that it waits for. If the wait runs out, it throws Exit::timed_out, and the slots stay
/// drained. Only root may call this.
void drain(const Strings& slots, const std::string& reason, std::optional<Duration> wait,
           const std::function<void(const std::string&)>& report);

/// Undoes `drain`, and leaves offline and unhealthy marks as they are.
void resume(const Strings& slots);

}  // namespace gpuslot
