// nlohmann-json itself, and how our types become JSON. For sources only, as it is slow to compile.
#pragma once

#include <chrono>
#include <nlohmann/json.hpp>

#include "sys/error.hpp"
#include "sys/json.hpp"

/// Nothing is null.
template <typename Value>
struct nlohmann::adl_serializer<std::optional<Value>> {
  static void to_json(ordered_json& json, const std::optional<Value>& value) {
    json = value ? ordered_json(*value) : ordered_json();
  }
  static void from_json(const ordered_json& json, std::optional<Value>& value) {
    json.is_null() ? value.reset() : void(value = json.get<Value>());
  }
};

/// A type that has a text of its own, such as a node or an address, is that string.
template <typename Value>
requires requires(Value value) { Value::parse(value.str()).has_value(); }
struct nlohmann::adl_serializer<Value> {
  static void to_json(ordered_json& json, const Value& value) { json = value.str(); }
  static void from_json(const ordered_json& json, Value& value) {
    const auto& text = json.get_ref<const std::string&>();
    const auto parsed = Value::parse(text);
    if (!parsed) throw gpuslot::Error(gpuslot::quote(text) + " is malformed");
    value = *parsed;
  }
};

/// A time is its milliseconds, within bounds that no sum of a few can overflow.
template <>
struct nlohmann::adl_serializer<std::chrono::milliseconds> {
  static void to_json(ordered_json& json, std::chrono::milliseconds time) { json = time.count(); }
  static void from_json(const ordered_json& json, std::chrono::milliseconds& time) {
    time = std::chrono::milliseconds(std::clamp<std::int64_t>(json.get<std::int64_t>(), 0, std::int64_t{1} << 50));
  }
};

/// A struct is an object of these fields. The library's own macro does not serve ordered_json.
#define GPUSLOT_JSON_FIELDS(Type, ...)                                                                                 \
  inline void to_json(Json& nlohmann_json_j, const Type& nlohmann_json_t) {                                            \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(NLOHMANN_JSON_TO, __VA_ARGS__))                                           \
  }                                                                                                                    \
  inline void from_json(const Json& nlohmann_json_j, Type& nlohmann_json_t) { /* NOLINT(bugprone-macro-parentheses) */ \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(NLOHMANN_JSON_FROM, __VA_ARGS__))                                         \
  }
