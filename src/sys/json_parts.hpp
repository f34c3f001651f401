// A parsed value takes up to thirty times the memory of its text, and a hook needs only a few members of its input.
#pragma once

#include "sys/json.hpp"
#include "sys/text.hpp"

namespace gpuslot {

/// The object with only the members at these paths, such as "process.env". They may have 100,000 values in all.
Json parse_json_parts(std::string_view text, const Strings& paths, std::string_view source);

/// The text with those members replaced by the ones in `parts`, and all else copied as it is.
std::string replace_json_parts(std::string_view text, const Strings& paths, const Json& parts);

}  // namespace gpuslot
