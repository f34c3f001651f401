// The folder in which a user's commands keep what is for that user alone. The service never looks there.
#pragma once

#include "sys/file.hpp"

namespace gpuslot {

/// Returns the folder's path: $XDG_STATE_HOME/gpuslot, or ~/.local/state/gpuslot.
std::string own_state_path();

/// Opens the user's state folder, or the folder `below` in it. A missing folder is made if `makes` is set, and
/// otherwise gives an empty Fd. Throws if another user could change the folder's contents.
Fd open_own_state(const std::string& below, bool makes);

/// Appends to a file in a folder from open_own_state, making the file if need be. Returns the open file.
Fd append_to_own_file(const Fd& folder, const std::string& name, std::string_view text);

}  // namespace gpuslot
