// Our other files, found from where this program is, so that any prefix works.
#pragma once

#include <string>

namespace gpuslot {

/// The path of this program.
std::string own_program();

/// For a helper: the path of `gpuslot` itself.
std::string installed_command();
std::string installed_helper(const std::string& name);
std::string installed_data(const std::string& name);

}  // namespace gpuslot
