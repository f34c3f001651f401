#pragma once

#include <functional>
#include <string>

namespace gpuslot {

/// Ends the holders of a slot, or the holder or waiter with this id, container or pid, and returns when they have gone.
/// A user may end their own, and root anyone's.
void cancel(const std::string& target, const std::function<void(const std::string&)>& report);

}  // namespace gpuslot
