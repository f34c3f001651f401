#pragma once

#include <fmt/format.h>

#include <charconv>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gpuslot {

using Strings = std::vector<std::string>;

/// Strips white space and NUL padding from both ends.
std::string_view trim(std::string_view text);
std::string lower(std::string_view text);
/// Returns the pieces between separators. An empty text has no pieces.
Strings split(std::string_view text, char separator);
/// Takes the last line off the text, and returns it without a newline.
std::string_view take_last_line(std::string_view& text);
/// Returns the lines of the text that contain any of the keys, in their order. For a few keys this is far quicker than
/// to take each line in turn.
std::string lines_with_any(std::string_view text, const Strings& keys);
std::string join(const Strings& pieces, std::string_view separator);

/// Parses the whole text as a number. Returns nullopt if it is not one, or does not fit the type.
template <typename Number>
std::optional<Number> parse_number(std::string_view text, int base = 10) {
  Number value{};
  const char* end = text.data() + text.size();
  const auto result = std::from_chars(text.data(), end, value, base);
  if (result.ec != std::errc() || result.ptr != end) return std::nullopt;
  return value;
}

/// Returns the number in a name such as "renderD128", or nullopt unless the name is exactly `prefix` and digits.
std::optional<unsigned> number_after(std::string_view prefix, std::string_view name);

/// Returns whether the text has only ASCII letters, digits and characters from `others`.
bool is_made_of(std::string_view text, std::string_view others);

/// Returns whether the text has only lower-case hex digits, as an id does.
inline bool is_hex(std::string_view text) {
  return text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

/// Puts the text in single quotes, for a message.
std::string quote(std::string_view text);
/// Returns the text on one line, with control characters, direction overrides and invalid UTF-8 spelled out as \xNN.
std::string printable(std::string_view text);
/// Returns at most `longest` bytes of the text, followed by "..." if there was more. No character is cut in two.
std::string shortened(std::string_view text, std::size_t longest);
/// Quotes the text as one word that a POSIX shell reads back unchanged.
std::string shell_word(std::string_view text);

/// Returns a placeholder for a user's name, which with_user_names replaces later. The service puts these in its texts
/// because it must not wait for the name service.
inline std::string user_mark(unsigned uid) { return "\x01" + std::to_string(uid) + "\x01"; }

using Variables = std::map<std::string, std::string>;

/// Changes to environment variables. A variable with no value is to be unset.
using Environment = std::map<std::string, std::optional<std::string>>;

}  // namespace gpuslot
