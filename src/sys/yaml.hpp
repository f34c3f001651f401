#pragma once

#include "sys/json.hpp"

namespace gpuslot {

std::string dump_yaml(const Json& value);
/// Parses YAML into JSON, in which every scalar becomes a string. Malformed text throws an Error that gives the line.
Json parse_yaml(const std::string& text);

}  // namespace gpuslot
