// Reads YAML as people write it, with errors that give the line. Nothing here knows the configuration's keys.
#pragma once

#include <memory>

#include "sys/lists.hpp"
#include "sys/text.hpp"
#include "sys/units.hpp"

namespace YAML {
class Node;
}

namespace gpuslot {

/// A value with its key. The key gives the entry a line number even where the value is left out.
class Entry {
 public:
  /// Parses a whole file. `source` names the file in errors, and must outlive every entry.
  static Entry load(std::string text, const std::string& source);

  [[nodiscard]] const std::string& key() const { return key_; }
  [[nodiscard]] int line() const { return line_; }
  [[nodiscard]] bool is_null() const;
  [[nodiscard]] bool is_map() const;
  [[nodiscard]] bool is_scalar() const;

  [[noreturn]] void fail(const std::string& cause) const;
  [[noreturn]] void reject(const std::string& expected) const;
  [[noreturn]] void unknown(const std::string& known) const;

  [[nodiscard]] std::string text() const;
  [[nodiscard]] Duration duration() const;
  [[nodiscard]] std::uint64_t size() const;
  [[nodiscard]] bool flag() const;
  /// Reads a whole number from 1 to `most`.
  [[nodiscard]] unsigned count(unsigned most) const;
  template <typename Parse>
  [[nodiscard]] auto parsed(Parse parse, const std::string& expected) const {
    const auto value = is_scalar() ? parse(text()) : std::nullopt;
    if (!value) reject(expected);
    return *value;
  }

  /// Reads a list. A single value stands for a list of one, and no value for an empty list.
  [[nodiscard]] std::vector<Entry> items() const;
  /// Reads a list of names as items() does. Names may also be typed as "a, b", without the brackets.
  [[nodiscard]] std::vector<Entry> names() const;
  [[nodiscard]] std::vector<Entry> members() const;

 private:
  Entry(const std::string& source, std::string key, int line, const YAML::Node& node);
  void limit_entries(std::size_t count) const;

  const std::string* source_;
  std::string key_;
  int line_;
  std::shared_ptr<const YAML::Node> node_;
};

}  // namespace gpuslot
