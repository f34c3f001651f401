// Changing the offline and unhealthy marks, which is root's to do, under the operator's lock.
#pragma once

#include <functional>
#include <string>

#include "observe/marks.hpp"

namespace gpuslot {

/// `command` is for the message.
void require_root(const std::string& command);

/// For root. Keeps the operator's other commands out while `action` runs.
void with_operator_lock(const std::function<void()>& action);

/// What an unhealthy mark rests on.
enum class Evidence { probe, kernel, outage };

/// Sets the mark of this state on each GPU, or with no reason clears it. Returns whether any GPU changed state.
/// For root, under the operator's lock.
bool change_marks(const Inventory& inventory, const Selection& gpus, State state,
                  const std::optional<std::string>& reason, Evidence evidence = Evidence::probe);

/// As change_marks. A full disk gives only a warning, as the mark holds until the boot all the same.
void set_unhealthy(const Inventory& inventory, const Selection& gpus, const std::optional<std::string>& reason,
                   Evidence evidence = Evidence::probe);

/// For `setup`: after a boot, or damage to the published marks, publishes the stored marks.
void publish_marks();
/// For `setup`: stores the published marks, and sets space aside for the next change.
void store_marks();

}  // namespace gpuslot
