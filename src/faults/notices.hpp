// Telling the operator that a slot has left or returned to service, or of a trespass: in the log, in the journal, and
// through the command `notify`.
#pragma once

#include <functional>

#include "leases/event.hpp"

namespace gpuslot {

/// For root. The event waits in a file for the service, which runs `notify`. A command that may have called this ends
/// with start_service_if_needed().
void announce(const Inventory& inventory, const Event& event);

/// For root. Keeps others out while `action` finds out whether something is news, and logs it.
void with_news_lock(const std::function<void()>& action);

/// The path of the oldest event that waits for `notify`, or "".
std::string next_notice();
/// Runs `notify` for that event. Throws if that fails.
void deliver_notice(const Inventory& inventory, const std::string& path);

}  // namespace gpuslot
