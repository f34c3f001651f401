#include "sys/yaml.hpp"

#include <yaml-cpp/yaml.h>

#include "sys/error.hpp"
#include "sys/json_fields.hpp"

namespace gpuslot {
namespace {

void emit(YAML::Emitter& out, const Json& value) {
  if (value.is_object()) {
    out << YAML::BeginMap;
    for (const auto& entry : value.items()) {
      out << YAML::Key << entry.key() << YAML::Value;
      emit(out, entry.value());
    }
    out << YAML::EndMap;
  } else if (value.is_array()) {
    out << YAML::BeginSeq;
    for (const Json& item : value) emit(out, item);
    out << YAML::EndSeq;
  } else if (value.is_string()) {
    out << YAML::DoubleQuoted << value.get<std::string>();  // YAML reads an unquoted 09:00.0 as a base-60 number
  } else {
    out << value.dump();
  }
}

/// Converts a YAML node to JSON, counting the nodes in `values`. The limits are needed because aliases let a small file
/// stand for a huge or endless tree.
Json convert(const YAML::Node& node, int depth, std::size_t& values) {
  ++values;
  if (depth > 32 || values > 1000000 || (node.IsMap() && node.size() > 10000))
    throw Error("it is too deeply nested or too large");
  if (node.IsScalar()) return node.Scalar();
  if (node.IsNull()) return {};
  Json value = node.IsMap() ? Json::object() : Json::array();
  for (const auto& entry : node) {
    if (node.IsMap()) {
      value[entry.first.Scalar()] = convert(entry.second, depth + 1, values);
    } else {
      value.push_back(convert(entry, depth + 1, values));
    }
  }
  return value;
}

}  // namespace

std::string dump_yaml(const Json& value) {
  YAML::Emitter out;
  out.SetOutputCharset(YAML::EscapeNonAscii);
  emit(out, value);
  return fmt::format("{}\n", out.c_str());
}

Json parse_yaml(const std::string& text) {
  try {
    std::size_t values = 0;
    return convert(YAML::Load(text), 0, values);
  } catch (const YAML::Exception& error) {
    throw Error(fmt::format("line {}: {}", error.mark.line + 1, error.msg));
  }
}

}  // namespace gpuslot
