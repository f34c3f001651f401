// JSON helpers. This header only declares nlohmann-json's types; source files get the library from json_fields.hpp.
#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>

#include "sys/text.hpp"

namespace gpuslot {

using Json = nlohmann::ordered_json;

/// Parses JSON. Throws an Error that names `source` if the text is malformed, is nested too deeply, has an object with
/// too many keys, or has more than `most_values` values.
Json parse_json(std::string_view text, std::string_view source, std::size_t most_values = SIZE_MAX);
/// Returns the text with one object emptied to `{}`: the first that has the name `key` two levels down, as in {"outer":
/// {"key": {...}}}. The parser is slow, so this lets a caller skip a large part that is of no interest. The skipped
/// part is not checked.
std::string without_nested_object(std::string_view text, std::string_view key);
/// Parses one of gpuslot's stored files. Throws unless the text is an object whose "format" is `format` or earlier.
Json parse_stored(std::string_view text, std::string_view source, int format);
/// Reads a stored file, which must exist, and parses it with parse_stored.
Json load_stored(const char* path, int format);
/// Loads a stored file that gpuslot can do without. Returns null if the file is absent or damaged. Damage is reported
/// through note_failure.
Json load_if_stored(const char* path, int format);
/// Returns the value as JSON with a final newline. The text is all ASCII, so that it is safe on a terminal.
std::string dump_json(const Json& value, int indent = -1);

/// Returns the member called `key`, or null if `value` is not an object or has no such member.
const Json& member(const Json& value, const char* key);
/// Returns the member called `key` if it is a string, and otherwise "".
std::string text_member(const Json& value, const char* key);
Json text_or_null(const std::string& text);

}  // namespace gpuslot
