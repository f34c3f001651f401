#include "sys/json.hpp"

#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/json_fields.hpp"

namespace gpuslot {

namespace {

/// Throws if the text is past a limit on its values, its depth or an object's keys. The parser accepts any depth, but
/// copying and printing a value recurse, and the time to parse an object grows with the square of its keys. Checking
/// through the parser's own callback would double the time that parsing takes.
void check_json_limits(std::string_view text, std::string_view source, std::size_t most_values) {
  std::size_t values = 0;
  std::array<int, 65> keys{};
  std::size_t depth = 0;
  bool in_string = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (letter == '"') in_string = !in_string;
    const bool starts_value = !in_string && (letter == ',' || letter == '[' || letter == '{');
    if (starts_value) ++values;
    if (values > most_values) {
      throw Error(fmt::format("{} is past the limit of {} values", source, most_values));
    }
    if (in_string) {
      if (letter == '\\') ++at;
    } else if (letter == '[' || letter == '{') {
      ++depth;
      if (depth == keys.size()) throw Error(fmt::format("{} is nested more than 64 levels deep", source));
      keys[depth] = 0;
    } else if ((letter == ']' || letter == '}') && depth > 0) {
      --depth;
    } else if (letter == ':') {
      ++keys[depth];
      if (keys[depth] > 10000) throw Error(fmt::format("{} has an object past the limit of 10,000 keys", source));
    }
  }
}

/// Returns the position of the quotation mark that ends the string at `start`, or the text's size if there is none.
std::size_t end_of_string(std::string_view text, std::size_t start) {
  std::size_t at = start + 1;
  while (at < text.size() && text[at] != '"') at += text[at] == '\\' ? 2 : 1;
  return std::min(at, text.size());
}

}  // namespace

std::string without_nested_object(std::string_view text, std::string_view key) {
  std::string_view last_string;
  std::optional<std::size_t> start;
  int depth = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (letter == '"') {
      const std::size_t first = at + 1;
      at = end_of_string(text, at);
      last_string = text.substr(first, at - first);
    } else if (letter == '{' || letter == '[') {
      ++depth;
      if (depth == 3 && letter == '{' && last_string == key) start = at;
    } else if (letter == '}' || letter == ']') {
      --depth;
      if (depth == 2 && start) return fmt::format("{}{}", text.substr(0, *start + 1), text.substr(at));
    }
  }
  return std::string(text);
}

Json parse_json(std::string_view text, std::string_view source, std::size_t most_values) {
  check_json_limits(text, source, most_values);
  try {
    return Json::parse(text);
  } catch (const Json::exception& error) {
    const std::string_view detail = error.what();
    throw Error(fmt::format("{} is not valid JSON: {}", source, detail.substr(detail.find("] ") + 2, 200)));
  }
}

Json parse_stored(std::string_view text, std::string_view source, int format) {
  Json value = parse_json(text, quote(source));
  if (const Json& found = member(value, "format"); !found.is_number_unsigned() || found < 1 || found > format) {
    throw Error(fmt::format("'{}' is not in format {}, which this gpuslot reads; a later release may have written it",
                            source, format));
  }
  return value;
}

Json load_stored(const char* path, int format) {
  const auto text = read_file(path, mebibyte);
  if (!text) fail_errno("open", path, ENOENT);
  return parse_stored(*text, path, format);
}

Json load_if_stored(const char* path, int format) {
  if (!exists(path)) return {};
  return attempt("read a stored file", [&] { return load_stored(path, format); }).value_or(Json());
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
