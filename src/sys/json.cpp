#include "sys/json.hpp"

#include <nlohmann/json.hpp>

#include "sys/error.hpp"
#include "sys/text.hpp"

namespace gpuslot {

namespace {

/// The parser takes any depth, but copying and printing a value recurse, and an object takes time by the square of its
/// keys. The parser's own callback would double its time.
void check_limits(std::string_view text, std::string_view source) {
  std::array<int, 65> keys{};
  std::size_t depth = 0;
  bool in_string = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (letter == '"') in_string = !in_string;
    if (in_string) {
      if (letter == '\\') ++at;
    } else if (letter == '[' || letter == '{') {
      if (++depth == keys.size()) throw Error(std::string(source) + " is nested more than 64 levels deep");
      keys[depth] = 0;
    } else if ((letter == ']' || letter == '}') && depth > 0) {
      --depth;
    } else if (letter == ':' && ++keys[depth] > 10000) {
      throw Error(std::string(source) + " has an object past the limit of 10,000 keys");
    }
  }
}

}  // namespace

Json parse_json(std::string_view text, std::string_view source) {
  check_limits(text, source);
  try {
    return Json::parse(text);
  } catch (const Json::exception& error) {
    const std::string_view detail = error.what();
    throw Error(std::string(source) + " is not valid JSON: " + std::string(detail.substr(detail.find("] ") + 2, 200)));
  }
}

Json parse_stored(std::string_view text, std::string_view source, int format) {
  Json value = parse_json(text, quote(source));
  if (member(value, "format") != format) {
    throw Error(quote(source) + " is not in format " + std::to_string(format) + ", which this gpuslot reads");
  }
  return value;
}

std::string dump_json(const Json& value, int indent) {
  return value.dump(indent, ' ', true, Json::error_handler_t::replace) + "\n";
}

const Json& member(const Json& value, const char* key) {
  static const Json null;
  const auto found = value.find(key);
  return found == value.end() ? null : *found;
}

std::string text_member(const Json& value, const char* key) {
  const Json& found = member(value, key);
  return found.is_string() ? found.get<std::string>() : "";
}

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

}  // namespace gpuslot
