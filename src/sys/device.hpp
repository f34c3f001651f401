#pragma once

#include <compare>
#include <optional>
#include <string>

#include "sys/text.hpp"

namespace gpuslot {

/// The number of a character device.
struct DeviceNumber {
  unsigned major = 0;
  unsigned minor = 0;

  auto operator<=>(const DeviceNumber&) const = default;
  [[nodiscard]] std::string str() const { return fmt::format("{}:{}", major, minor); }

  /// Parses a text such as "226:128".
  static std::optional<DeviceNumber> parse(std::string_view text) {
    const std::size_t colon = text.find(':');
    const auto major = parse_number<unsigned>(text.substr(0, colon));
    const auto minor = parse_number<unsigned>(text.substr(colon + 1));
    if (colon == std::string_view::npos || !major || !minor) return std::nullopt;
    return DeviceNumber{*major, *minor};
  }
};

/// A character device under /dev. A node has the same path in a container, because runtimes look for it by that name.
struct Node {
  std::string path;
  DeviceNumber number;

  bool operator==(const Node&) const = default;
  /// Returns a text such as "/dev/dri/card1 226:1".
  [[nodiscard]] std::string str() const { return fmt::format("{} {}", path, number.str()); }

  static std::optional<Node> parse(std::string_view text) {
    const std::size_t space = text.rfind(' ');
    const auto number = DeviceNumber::parse(text.substr(space + 1));
    if (space == std::string_view::npos || !number) return std::nullopt;
    return Node{std::string(text.substr(0, space)), *number};
  }
};

}  // namespace gpuslot
