#pragma once

#include <string>

namespace gpuslot {

/// If systemd would end this process at logout, moves the process to a scope of its own that has `id` in its name.
/// Throws, with the fix, if that scope would end too.
void outlive_login(const std::string& id);

/// Returns whether systemd is shutting the host down. Returns false if there is no systemd, or if it does not answer.
bool is_host_shutting_down();

}  // namespace gpuslot
