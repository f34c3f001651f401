#include "sys/json.hpp"

#include <nlohmann/json.hpp>

#include "sys/error.hpp"
#include "sys/text.hpp"

namespace gpuslot {

Json parse_json(std::string_view text, std::string_view source) {
  // The parser itself takes any depth, but copying and printing a value recurse.
  constexpr int deepest = 64;
  const auto limit_depth = [&](int depth, Json::parse_event_t, Json&) {
    if (depth > deepest) throw Error(std::string(source) + " is nested more than 64 levels deep");
    return true;
  };
  try {
    return Json::parse(text, limit_depth);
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
