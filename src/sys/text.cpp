#include "sys/text.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cctype>
#include <cstring>
#include <map>

namespace gpuslot {
namespace {

bool steers_a_terminal(char32_t code) {
  return code < 0x20 || (code >= 0x7f && code <= 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
         (code >= 0x2066 && code <= 0x2069);
}

/// Returns the length in bytes of the first character if it is valid UTF-8 and safe to show, and otherwise 0.
std::size_t safe_character(std::string_view text) {
  const auto first = static_cast<unsigned char>(text[0]);
  if (first < 0x80) return steers_a_terminal(first) ? 0 : 1;
  const auto length = static_cast<std::size_t>(std::countl_one(first));
  if (length < 2 || length > 4 || length > text.size()) return 0;
  char32_t code = first & (0x7fU >> length);
  for (const unsigned char next : text.substr(1, length - 1)) {
    if ((next & 0xc0) != 0x80) return 0;
    code = code << 6 | (next & 0x3f);
  }
  constexpr std::array<char32_t, 5> smallest{0, 0, 0x80, 0x800, 0x10000};
  const bool valid = code >= smallest.at(length) && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff);
  return valid && !steers_a_terminal(code) ? length : 0;
}

}  // namespace

std::string_view trim(std::string_view text) {
  constexpr std::string_view blank(" \t\r\n\0", 5);
  const auto first = text.find_first_not_of(blank);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(blank) - first + 1);
}

std::string lower(std::string_view text) {
  std::string result(text);
  for (char& letter : result) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return result;
}

Strings split(std::string_view text, char separator) {
  Strings pieces;
  if (text.empty()) return pieces;
  for (std::size_t end = 0; end != std::string_view::npos; text.remove_prefix(end + 1)) {
    end = text.find(separator);
    pieces.emplace_back(text.substr(0, end));
  }
  return pieces;
}

std::string_view take_last_line(std::string_view& text) {
  const std::size_t newline = text.rfind('\n');
  const std::string_view line = text.substr(newline + 1);
  text.remove_suffix(std::min(text.size(), line.size() + 1));
  return line;
}

std::string lines_with_any(std::string_view text, const Strings& keys) {
  std::map<std::size_t, std::string_view> lines;  // by where each starts
  for (const std::string& key : keys) {
    for (std::size_t from = 0; from < text.size();) {
      const void* match = memmem(text.data() + from, text.size() - from, key.data(), key.size());
      if (match == nullptr) break;
      const auto at = static_cast<std::size_t>(static_cast<const char*>(match) - text.data());
      const std::size_t start = text.substr(0, at).rfind('\n') + 1;
      const std::size_t end = std::min(text.find('\n', at), text.size());
      lines[start] = text.substr(start, end - start);
      from = end + 1;
    }
  }
  std::string found;
  for (const auto& [start, line] : lines) found.append(line).push_back('\n');
  return found;
}

std::string join(const Strings& pieces, std::string_view separator) {
  std::string result;
  for (const auto& piece : pieces) {
    if (&piece != pieces.data()) result += separator;
    result += piece;
  }
  return result;
}

std::optional<unsigned> number_after(std::string_view prefix, std::string_view name) {
  if (!name.starts_with(prefix)) return std::nullopt;
  return parse_number<unsigned>(name.substr(prefix.size()));
}

bool is_made_of(std::string_view text, std::string_view others) {
  return std::ranges::all_of(text, [&](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) != 0 || others.find(letter) != std::string_view::npos;
  });
}

std::string quote(std::string_view text) { return fmt::format("'{}'", text); }

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const std::size_t length = safe_character(text);
    if (length > 0) {
      result += text.substr(0, length);
    } else {
      result += text[0] == '\n' ? "\\n" : fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    }
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return result;
}

std::string shortened(std::string_view text, std::size_t longest) {
  if (text.size() <= longest) return std::string(text);
  while (longest > 0 && (text[longest] & 0xc0) == 0x80) --longest;
  return std::string(text.substr(0, longest)) + "...";
}

std::string shell_word(std::string_view text) {
  if (!text.empty() && is_made_of(text, "_-+.,:/@")) return std::string(text);
  return quote(join(split(text, '\''), "'\\''"));
}

}  // namespace gpuslot
