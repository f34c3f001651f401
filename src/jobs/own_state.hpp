// The folder in which a user's commands keep what is for that user alone. The service never looks there.
#pragma once

#include "sys/file.hpp"

namespace gpuslot {

/// $XDG_STATE_HOME/gpuslot, or ~/.local/state/gpuslot.
std::string own_state_path();

/// Opens that folder, or one in it. With `makes`, it is made if need be; otherwise the result is then empty.
/// Throws if another user could change what is in it.
Fd open_own_state(const std::string& below, bool makes);

/// Appends to a file in such a folder, or makes it. Returns that file.
Fd append_to_own_file(const Fd& folder, const std::string& name, std::string_view text);

}  // namespace gpuslot
