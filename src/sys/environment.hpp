#pragma once

#include <map>
#include <optional>
#include <string>

namespace gpuslot {

using Variables = std::map<std::string, std::string>;

/// Variables to set; one with no value is to be unset.
using Environment = std::map<std::string, std::optional<std::string>>;

}  // namespace gpuslot
