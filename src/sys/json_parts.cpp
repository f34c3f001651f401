#include "sys/json_parts.hpp"

#include <functional>
#include <nlohmann/json.hpp>

#include "sys/error.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

constexpr std::size_t most_values = 100000;

struct Member {
  std::string_view text;  ///< the key, the colon and the value
  std::string key;
  std::string_view value;
};

/// The first of `wanted` that is in no string and in no nested value.
std::size_t find_outermost(std::string_view text, std::string_view wanted) {
  std::size_t depth = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (letter == '"') {
      for (++at; at < text.size() && text[at] != '"'; ++at) at += text[at] == '\\' ? 1 : 0;
    } else if (depth == 0 && contains(wanted, letter)) {
      return at;
    } else if (letter == '[' || letter == '{') {
      ++depth;
    } else if ((letter == ']' || letter == '}') && depth > 0) {
      --depth;
    }
  }
  return std::string_view::npos;
}

/// Cuts an object into its members. What is inside their values is not checked.
void for_each_member(std::string_view object, std::string_view source,
                     const std::function<void(const Member&)>& visit) {
  const auto malformed = [&] { return Error(fmt::format("{} is not valid JSON", source)); };
  for (std::string_view rest = trim(object.substr(1)); rest != "}";) {
    const std::size_t end = find_outermost(rest, ",}");
    if (end == std::string_view::npos || (rest[end] == '}' && end + 1 != rest.size())) throw malformed();
    const std::string_view text = trim(rest.substr(0, end));
    const std::size_t colon = find_outermost(text, ":");
    const std::string_view key = trim(text.substr(0, colon));
    if (colon == std::string_view::npos || key.size() < 2 || key.front() != '"' || key.back() != '"') throw malformed();
    const bool escaped = contains(key, '\\') && key.size() < 256;
    visit({text, escaped ? parse_json(key, source).get<std::string>() : std::string(key.substr(1, key.size() - 2)),
           trim(text.substr(colon + 1))});
    rest = rest.substr(rest[end] == ',' ? end + 1 : end);
  }
}

/// The paths that go on below this key, without it.
Strings paths_below(const Strings& paths, const std::string& key) {
  Strings below;
  for (const auto& path : paths) {
    if (path.starts_with(key) && path[key.size()] == '.') below.push_back(path.substr(key.size() + 1));
  }
  return below;
}

bool is_wanted(const Strings& paths, const std::string& key) {
  return contains(paths, key) || !paths_below(paths, key).empty();
}

void add_member(std::string& object, std::string_view text) {
  if (object.back() != '{') object += ',';
  object += text;
}

std::string select_parts(std::string_view text, const Strings& paths, std::string_view source) {
  if (paths.empty() || !text.starts_with('{')) return std::string(text);
  std::string selected = "{";
  for_each_member(text, source, [&](const Member& each) {
    if (!is_wanted(paths, each.key)) return;
    add_member(selected,
               fmt::format("\"{}\":{}", each.key, select_parts(each.value, paths_below(paths, each.key), source)));
  });
  return selected += '}';
}

}  // namespace

Json parse_json_parts(std::string_view text, const Strings& paths, std::string_view source) {
  const std::string selected = select_parts(trim(text), paths, source);
  check_json_limits(selected, source, most_values);
  return parse_json(selected, source);
}

std::string replace_json_parts(std::string_view text, const Strings& paths, const Json& parts) {
  text = trim(text);
  if (paths.empty() || !text.starts_with('{') || !parts.is_object()) return std::string(trim(dump_json(parts)));
  std::string result = "{";
  std::map<std::string, std::string_view> originals;
  for_each_member(text, "the text", [&](const Member& each) {
    if (is_wanted(paths, each.key)) {
      originals[each.key] = each.value;
    } else {
      add_member(result, each.text);
    }
  });
  for (const auto& part : parts.items()) {
    const std::string value = replace_json_parts(originals[part.key()], paths_below(paths, part.key()), part.value());
    add_member(result, fmt::format("{}:{}", Json(part.key()).dump(), value));
  }
  return result += '}';
}

}  // namespace gpuslot
