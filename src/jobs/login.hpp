#pragma once

#include <string>

namespace gpuslot {

/// Where systemd would end this process at logout, moves it to a scope of its own that has this id in its name. Throws,
/// with the fix, if that scope would end too.
void outlive_login(const std::string& id);

/// False on a host with no systemd, and where that does not say.
bool is_host_shutting_down();

}  // namespace gpuslot
