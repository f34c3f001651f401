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
/// The pieces between separators; an empty text has none.
Strings split(std::string_view text, char separator);
/// Takes the last line off the text, and returns it without a newline.
std::string_view take_last_line(std::string_view& text);
std::string join(const Strings& pieces, std::string_view separator);

/// The whole text as a number, or nothing.
template <typename Number>
std::optional<Number> parse_number(std::string_view text, int base = 10) {
  Number value{};
  const char* end = text.data() + text.size();
  const auto result = std::from_chars(text.data(), end, value, base);
  if (result.ec != std::errc() || result.ptr != end) return std::nullopt;
  return value;
}

/// The number in a name such as "renderD128", if the name is exactly the prefix and digits.
std::optional<unsigned> number_after(std::string_view prefix, std::string_view name);

/// Whether the text has only ASCII letters, digits and characters from `others`.
bool is_made_of(std::string_view text, std::string_view others);

/// Whether it has only hex digits in lower case, as an id does.
inline bool is_hex(std::string_view text) {
  return text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

/// In single quotes, for a message.
std::string quote(std::string_view text);
/// On one line, with control characters, direction overrides and invalid UTF-8 spelled out as \xNN.
std::string printable(std::string_view text);
/// At most this many bytes of it, with "..." at the end if there was more. It cuts no character in two.
std::string shortened(std::string_view text, std::size_t longest);
/// One word that a POSIX shell reads back as exactly this text.
std::string shell_word(std::string_view text);

/// Stands for a user's name in a text of the service's, which must not wait for the name service.
inline std::string user_mark(unsigned uid) { return "\x01" + std::to_string(uid) + "\x01"; }

using Variables = std::map<std::string, std::string>;

/// Variables to set; one with no value is to be unset.
using Environment = std::map<std::string, std::optional<std::string>>;

}  // namespace gpuslot
