// Finds gpuslot's other installed files relative to the running program, so that any install prefix works.
#pragma once

#include <string>

namespace gpuslot {

/// Returns the path of the running program.
std::string own_program();

/// Returns the path of the `gpuslot` command. Only the programs in libexec may call this.
std::string installed_command();
std::string installed_helper(const std::string& name);
std::string installed_data(const std::string& name);

}  // namespace gpuslot
