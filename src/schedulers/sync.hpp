// The part of `sync` that is alike for every scheduler. `sync` keeps no state: each round compares the slots with what
// the scheduler says.
#pragma once

#include <functional>

#include "observe/readings.hpp"
#include "schedulers/scheduler_tools.hpp"

namespace gpuslot {

/// Returns why the scheduler with this name may not have the GPU, or "" if it may.
std::string reason_to_withhold(const HostStatus& host, std::size_t gpu, std::string_view scheduler);

/// Calls `round` once, or with --watch whenever a slot may have changed. `round` returns whether it changed anything.
void run_sync(std::string_view scheduler, const OptionValues& options, const SyncReport& report, SyncReclaim reclaim,
              const std::function<bool(const HostStatus&)>& round);

}  // namespace gpuslot
