// Telling the operator that a slot has left or returned to service, or of a trespass: in the log, in the journal, and
// through the command `notify`.
#pragma once

#include <functional>

#include "leases/event.hpp"

namespace gpuslot {

/// Writes the event to the log and the journal, and leaves it in a file for the service, which runs `notify`. Only root
/// may call this. A command that may have announced an event must end with start_service_if_needed().
void announce(const Inventory& inventory, const Event& event);

/// Runs `action` under a lock, so that only one process at a time finds out whether something is news and logs it. Only
/// root may call this.
void with_news_lock(const std::function<void()>& action);

/// Returns the path of the oldest event that waits for `notify`, or "".
std::string next_notice();
/// Runs `notify` for the event in the file `path`. Throws if the command fails.
void deliver_notice(const Inventory& inventory, const std::string& path);

}  // namespace gpuslot
