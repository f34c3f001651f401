// Changing the offline and unhealthy marks. Only root changes them, and only under the operator's lock.
#pragma once

#include <functional>
#include <string>

#include "observe/marks.hpp"

namespace gpuslot {

/// Throws unless the caller is root. The error suggests running `command` with sudo.
void require_root(const std::string& command);

/// Runs `action` under the operator's lock, which keeps the operator's other commands out. Only root may call this.
void with_operator_lock(const std::function<void()>& action);

/// What an unhealthy mark rests on.
enum class Evidence { probe, kernel, outage };

/// Sets the mark of this state on each GPU, or clears the mark if `reason` is nullopt. Returns whether any GPU changed
/// state. The caller must be root, and hold the operator's lock.
bool change_marks(const Inventory& inventory, const Selection& gpus, State state,
                  const std::optional<std::string>& reason, Evidence evidence = Evidence::probe);

/// Calls change_marks for the unhealthy state, but only warns of an error such as a full disk, since the mark still
/// holds until the next boot.
void set_unhealthy(const Inventory& inventory, const Selection& gpus, const std::optional<std::string>& reason,
                   Evidence evidence = Evidence::probe);

/// Publishes the stored marks in /run if the copy there is damaged or missing, as after a boot. `setup` calls this.
void publish_marks();
/// Stores the published marks on disk, and sets space aside for the next change. `setup` calls this.
void store_marks();

}  // namespace gpuslot
