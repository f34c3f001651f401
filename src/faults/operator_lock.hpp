#pragma once

#include <functional>
#include <string>

namespace gpuslot {

/// `command` is for the message.
void require_root(const std::string& command);

/// For root. Keeps the operator's other commands out while `action` runs.
void with_operator_lock(const std::function<void()>& action);

}  // namespace gpuslot
