// Includes nlohmann-json, and converts gpuslot's types to and from JSON. The library is slow to compile, so only source
// files include this header.
#pragma once

#include <chrono>
#include <limits>
#include <nlohmann/json.hpp>
#include <utility>

#include "sys/error.hpp"
#include "sys/json.hpp"

namespace nlohmann {

template <typename Value>
concept WholeNumber = std::is_enum_v<Value> ||(std::is_integral_v<Value> && !std::is_same_v<Value, bool>);

/// Reads an integer or an enum only from a JSON integer that fits the type. The library itself would wrap a large
/// number round, and would cast any double.
template <WholeNumber Value>
struct adl_serializer<Value> {
  static void to_json(auto& json, Value value) { nlohmann::to_json(json, value); }
  static void from_json(const ordered_json& json, Value& value) {
    using Integer = typename std::conditional_t<std::is_enum_v<Value>, std::underlying_type<Value>,
                                                std::type_identity<Value>>::type;
    const auto take = [&](const auto* number) {
      if (number == nullptr || !std::in_range<Integer>(*number)) {
        const std::string why =
            fmt::format("{} is not a whole number from {} to {}", json.is_number() ? json.dump() : json.type_name(),
                        std::numeric_limits<Integer>::min(), std::numeric_limits<Integer>::max());
        throw ordered_json::out_of_range::create(406, why, &json);
      }
      value = static_cast<Value>(*number);
    };
    if (json.is_number_unsigned()) {
      take(json.get_ptr<const std::uint64_t*>());
    } else {
      take(json.get_ptr<const std::int64_t*>());
    }
  }
};

/// Stores nullopt as null.
template <typename Value>
struct adl_serializer<std::optional<Value>> {
  static void to_json(ordered_json& json, const std::optional<Value>& value) {
    json = value ? ordered_json(*value) : ordered_json();
  }
  static void from_json(const ordered_json& json, std::optional<Value>& value) {
    if (json.is_null()) {
      value.reset();
    } else {
      value = json.get<Value>();
    }
  }
};

/// Stores a type that has str() and parse(), such as a node or an address, as that string.
template <typename Value>
requires requires(Value value) { Value::parse(value.str()).has_value(); }
struct adl_serializer<Value> {
  static void to_json(ordered_json& json, const Value& value) { json = value.str(); }
  static void from_json(const ordered_json& json, Value& value) {
    const auto& text = json.get_ref<const std::string&>();
    const auto parsed = Value::parse(text);
    if (!parsed) throw gpuslot::Error(gpuslot::quote(text) + " is malformed");
    value = *parsed;
  }
};

/// Stores a time as its milliseconds. Reading clamps the number, so that a sum of a few times cannot overflow.
template <>
struct adl_serializer<std::chrono::milliseconds> {
  static void to_json(ordered_json& json, std::chrono::milliseconds time) { json = time.count(); }
  static void from_json(const ordered_json& json, std::chrono::milliseconds& time) {
    time = std::chrono::milliseconds(std::clamp<std::int64_t>(json.get<std::int64_t>(), 0, std::int64_t{1} << 50));
  }
};

}  // namespace nlohmann

/// Defines to_json and from_json for a struct, as an object with the listed fields. The library's own macro does not
/// work with ordered_json.
#define GPUSLOT_JSON_FIELDS(Type, ...)                                                                                 \
  inline void to_json(Json& nlohmann_json_j, const Type& nlohmann_json_t) {                                            \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(NLOHMANN_JSON_TO, __VA_ARGS__))                                           \
  }                                                                                                                    \
  inline void from_json(const Json& nlohmann_json_j, Type& nlohmann_json_t) { /* NOLINT(bugprone-macro-parentheses) */ \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(NLOHMANN_JSON_FROM, __VA_ARGS__))                                         \
  }

namespace gpuslot {

template <typename Value>
void write_unless_blank(Json& object, const char* key, const Value& value) {
  Json json = value;
  const bool is_blank = json.empty() || (json.is_boolean() && !json.get<bool>()) ||
                        (json.is_string() && json.get_ref<const std::string&>().empty());
  if (!is_blank) object[key] = std::move(json);
}

template <typename Value>
void read_if_there(const Json& object, const char* key, Value& value) {
  if (const auto found = object.find(key); found != object.end()) value = found->get<Value>();
}

}  // namespace gpuslot

#define GPUSLOT_WRITE_FIELD(field) gpuslot::write_unless_blank(json, #field, value.field);
#define GPUSLOT_READ_FIELD(field) gpuslot::read_if_there(json, #field, value.field);

/// Works as GPUSLOT_JSON_FIELDS does, but writing leaves out a field that is false, null or empty, and reading leaves
/// an absent field at its default. So a later release can add a field, but no field's default may be true or have
/// content. `linkage` is `inline`, or is left empty where a header declares the functions.
#define GPUSLOT_SPARSE_JSON(linkage, Type, ...)                                                    \
  linkage void to_json(Json& json, const Type& value) {                                            \
    json = Json::object();                                                                         \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(GPUSLOT_WRITE_FIELD, __VA_ARGS__))                    \
  }                                                                                                \
  linkage void from_json(const Json& json, Type& value) { /* NOLINT(bugprone-macro-parentheses) */ \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(GPUSLOT_READ_FIELD, __VA_ARGS__))                     \
  }
