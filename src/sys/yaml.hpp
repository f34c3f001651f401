#pragma once

#include "sys/json.hpp"

namespace gpuslot {

std::string dump_yaml(const Json& value);
/// Every scalar becomes a string. Throws an Error that gives the line.
Json parse_yaml(const std::string& text);

}  // namespace gpuslot
