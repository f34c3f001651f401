#pragma once

#include "cdi/spec.hpp"

namespace gpuslot {

/// Our other files, found from where this program is, so that any prefix works.
SpecFiles spec_files();
std::string installed_helper(const std::string& name);

}  // namespace gpuslot
