// Only the declarations of nlohmann-json. Sources get the library itself from json_fields.hpp.
#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>

#include "sys/text.hpp"

namespace gpuslot {

using Json = nlohmann::ordered_json;

/// Throws an Error that names `source`, also for a text past the limits on depth, on an object's keys, and on values.
Json parse_json(std::string_view text, std::string_view source, std::size_t most_values = SIZE_MAX);
/// The text with `{}` for the first object that has this key in the value of a key of the outermost object. The parser
/// is slow, so this is for a large part that is of no interest. That part is not checked.
std::string without_nested_object(std::string_view text, std::string_view key);
/// As parse_json, for one of our own files: it must be an object whose "format" is this version or an earlier one.
Json parse_stored(std::string_view text, std::string_view source, int format);
/// The same from its file, which must be there.
Json load_stored(const char* path, int format);
/// The same for a file that gpuslot can do without. Returns null if it is absent, or damaged, which is noted.
Json load_if_stored(const char* path, int format);
/// ASCII only, so that any text is safe on a terminal; ends in a newline.
std::string dump_json(const Json& value, int indent = -1);

/// The member, or null where the value is no object or lacks it.
const Json& member(const Json& value, const char* key);
/// The member if it is a string, else "".
std::string text_member(const Json& value, const char* key);
Json text_or_null(const std::string& text);

}  // namespace gpuslot
