#include "inventory/config.hpp"

#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <set>

#include "discovery/vendor.hpp"
#include "inventory/names.hpp"
#include "inventory/request.hpp"
#include "sys/file.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

constexpr std::size_t longest_list = 4096;
constexpr std::size_t longest_value = 4096;
constexpr std::size_t most_variables = 256;

/// A value with its key, which has a line number even where the value is left out.
class Entry {
 public:
  Entry(const std::string& source, std::string key, int line, const YAML::Node& node)
      : source_(&source), key_(std::move(key)), line_(line), node_(node) {}

  [[nodiscard]] const std::string& key() const { return key_; }
  [[nodiscard]] int line() const { return line_; }
  [[nodiscard]] bool is_null() const { return node_.IsNull(); }
  [[nodiscard]] bool is_map() const { return node_.IsMap(); }
  [[nodiscard]] bool is_scalar() const { return node_.IsScalar(); }

  [[noreturn]] void fail(const std::string& cause) const { throw config_error(*source_, line_, cause); }
  [[noreturn]] void reject(const std::string& expected) const {
    fail(quote(key_) + " must be " + expected + (is_scalar() ? ", not " + quote(node_.Scalar().substr(0, 80)) : ""));
  }
  [[noreturn]] void unknown(const std::string& known) const {
    fail("unknown key " + quote(key_) + "; the keys here are " + known);
  }

  [[nodiscard]] std::string text() const {
    if (!is_scalar()) reject("one value");
    if (node_.Scalar().size() > longest_value) fail(quote(key_) + " is longer than the limit of 4096 bytes");
    if (node_.Scalar().find('\0') != std::string::npos) reject("text without NUL");
    return node_.Scalar();
  }

  template <typename Parse>
  auto parsed(Parse parse, const std::string& expected) const {
    const auto value = is_scalar() ? parse(text()) : std::nullopt;
    if (!value) reject(expected);
    return *value;
  }

  [[nodiscard]] Duration duration() const { return parsed(parse_duration, "a time such as 90s or 5m, up to a year"); }

  /// A bare "32" is far more likely to mean gigabytes than bytes, so small sizes are refused.
  [[nodiscard]] std::uint64_t size() const {
    const std::string expected = "a size such as 512M or 32G, from 6M";
    const std::uint64_t bytes = parsed(parse_size, expected);
    if (bytes < 6 << 20) reject(expected);
    return bytes;
  }

  [[nodiscard]] bool flag() const {
    bool value = false;
    if (!YAML::convert<bool>::decode(node_, value)) reject("true or false");
    return value;
  }

  /// A list; one value stands for a list of one, and none for an empty list.
  [[nodiscard]] std::vector<Entry> items() const {
    if (is_null()) return {};
    if (is_scalar()) return {*this};
    if (!node_.IsSequence()) reject("a list");
    if (node_.size() > longest_list) fail(quote(key_) + " has more than the limit of 4096 entries");
    std::vector<Entry> items;
    for (const auto& item : node_) items.emplace_back(*source_, key_, item.IsNull() ? line_ : line_of(item), item);
    return items;
  }

  /// As items(), for names, which may also be typed as "a, b" without the brackets.
  [[nodiscard]] std::vector<Entry> names() const {
    std::vector<Entry> names;
    for (const Entry& item : items()) {
      if (item.text().empty()) item.reject("a name");
      for (const auto& name : split(item.text(), ',')) {
        names.emplace_back(*source_, key_, item.line_, YAML::Node(std::string(trim(name))));
      }
    }
    return names;
  }

  [[nodiscard]] std::vector<Entry> members() const {
    if (is_null()) return {};
    if (!is_map()) reject("keys with values, as in 'key: value'");
    if (node_.size() > longest_list) fail(quote(key_) + " has more than the limit of 4096 entries");
    std::vector<Entry> members;
    std::set<std::string> seen;
    for (const auto& pair : node_) {
      const Entry& entry = members.emplace_back(*source_, pair.first.Scalar(), line_of(pair.first), pair.second);
      if (!seen.insert(entry.key()).second) entry.fail(quote(entry.key()) + " is given twice");
    }
    return members;
  }

  static int line_of(const YAML::Node& node) { return node.Mark().line + 1; }

 private:
  const std::string* source_;
  std::string key_;
  int line_;
  YAML::Node node_;
};

std::vector<GpuName> read_gpus(const Entry& list) {
  return mapped(list.names(), [](const Entry& item) {
    if (!GpuId::parse(item.text()) && !lower(item.text()).starts_with("gpu-")) {
      item.reject("a PCI address such as 0000:09:00.0, or a UUID");
    }
    return GpuName{item.text(), item.line()};
  });
}

void read_env(const Entry& map, Isolation isolation, Environment& env) {
  for (const Entry& entry : map.members()) {
    const std::string& name = entry.key();
    if (name.empty() || !is_made_of(name, "_") || (name[0] >= '0' && name[0] <= '9')) {
      entry.fail(quote(name) + " is not a variable's name");
    }
    if (name.starts_with("GPUSLOT_")) entry.fail("gpuslot sets " + name + " itself");
    for (const VendorTraits& vendor : vendors()) {
      if (!contains(vendor.selectors, name)) continue;
      if (!entry.is_null())
        entry.fail("gpuslot sets " + name + " to match the lease; it can only be dropped, with null");
      if (isolation == Isolation::cooperative && name == vendor.selectors[0]) {
        entry.fail("cooperative isolation depends on " + name + ", so it cannot be dropped");
      }
    }
    env[name] = entry.is_null() ? std::nullopt : std::optional(entry.text());
    if (env.size() > most_variables) entry.fail("'env' has more than the limit of 256 variables");
  }
}

/// The keys that a slot has in common with `defaults`.
bool read_slot_option(const Entry& entry, Isolation isolation, SlotConfig& config) {
  Slot& slot = config.slot;
  if (entry.key() == "cpus") {
    config.local_cpus = entry.is_scalar() && lower(entry.text()) == "local";
    slot.limits.cpus.clear();
    if (config.local_cpus) return true;
    for (const Entry& item : entry.names()) {
      slot.limits.cpus.merge(item.parsed(parse_cpus, "a list such as 0-15,32-47, or local"));
    }
  } else if (entry.key() == "memory") {
    slot.limits.memory = entry.is_null() ? 0 : entry.size();
  } else if (entry.key() == "shares") {
    const std::string expected = "a whole number from 1 to 1000";
    slot.shares = entry.parsed([](const std::string& text) { return parse_number<unsigned>(text); }, expected);
    if (slot.shares < 1 || slot.shares > 1000) entry.reject(expected);
  } else if (entry.key() == "env") {
    read_env(entry, isolation, slot.env);
  } else {
    return false;
  }
  return true;
}

SlotConfig read_slot(const Entry& entry, const Config& config) {
  if (!is_cdi_device_name(entry.key()) || entry.key().size() > 64) {
    entry.fail(quote(entry.key()) + " cannot name a slot: use up to 64 letters and digits, with _ - . or : between");
  }
  if (is_reserved_name(entry.key())) entry.fail(quote(entry.key()) + " cannot name a slot: it is already a request");
  SlotConfig slot = config.defaults;
  slot.slot.name = entry.key();
  if (entry.is_map()) {
    for (const Entry& option : entry.members()) {
      if (option.key() == "gpus") {
        slot.gpus = read_gpus(option);
      } else if (!read_slot_option(option, config.settings.isolation, slot)) {
        option.unknown("gpus, cpus, memory, shares and env");
      }
    }
  } else {
    slot.gpus = read_gpus(entry);
  }
  if (slot.gpus.empty()) entry.fail("slot " + quote(entry.key()) + " has no 'gpus'");
  return slot;
}

Strings read_command(const Entry& entry) {
  if (entry.is_scalar() && !is_made_of(entry.text(), "_-+./")) return {"/bin/sh", "-c", entry.text()};
  return mapped(entry.items(), [](const Entry& word) { return word.text(); });
}

void read_health(const Entry& map, HealthSettings& health) {
  for (const Entry& entry : map.members()) {
    if (entry.key() == "probe") {
      health.probe = read_command(entry);
    } else if (entry.key() == "timeout") {
      health.timeout = entry.duration();
      if (health.timeout == Duration(0)) entry.reject("more than 0");
    } else if (entry.key() == "give_way") {
      health.give_way = entry.duration();
    } else if (entry.key() == "foreign") {
      health.foreign = entry.flag();
    } else if (entry.key() == "foreign_memory") {
      health.foreign_memory = entry.size();
    } else {
      entry.unknown("probe, timeout, give_way, foreign and foreign_memory");
    }
  }
}

void read_setting(const Entry& entry, Settings& settings) {
  if (entry.key() == "kind") {
    settings.kind = entry.text();
    if (!is_cdi_kind(settings.kind)) entry.reject("a domain and a class of two letters or more, as in vendor.com/gpu");
  } else if (entry.key() == "isolation") {
    const std::string name = lower(entry.text());
    if (name != "fenced" && name != "cooperative") entry.reject("fenced or cooperative");
    settings.isolation = name == "fenced" ? Isolation::fenced : Isolation::cooperative;
  } else if (entry.key() == "wait") {
    settings.wait = entry.duration();
  } else if (entry.key() == "counted") {
    settings.counted = mapped(entry.names(), [](const Entry& item) {
      const auto pool = PoolName::parse(item.text());
      if (!pool || pool->count == 0) item.reject("a counted request such as any-2 or gfx90a-4");
      return lower(item.text());
    });
  } else if (entry.key() == "precreate") {
    settings.precreate = entry.flag();
  } else if (entry.key() == "health") {
    read_health(entry, settings.health);
  } else {
    entry.unknown("kind, isolation, wait, counted, precreate, exclude, defaults, slots and health");
  }
}

YAML::Node load_document(const std::string& text, const std::string& source) {
  const Strings lines = split(text, '\n');
  const auto indented_by_tab = std::ranges::find_if(lines, [](const std::string& line) {
    const std::size_t start = line.find_first_not_of(" \t\r");
    return start != std::string::npos && line[start] != '#' && line.find('\t') < start;
  });
  try {
    auto documents = YAML::LoadAll(text);
    YAML::Node only;
    for (const auto& document : documents) {
      if (document.IsNull()) continue;
      if (!only.IsNull()) throw config_error(source, Entry::line_of(document), "a second document starts here");
      only.reset(document);
    }
    return only;
  } catch (const YAML::Exception& error) {
    if (indented_by_tab == lines.end()) throw config_error(source, std::max(error.mark.line, 0) + 1, error.msg);
    throw config_error(source, static_cast<int>(indented_by_tab - lines.begin()) + 1, "indent with spaces, not tabs");
  }
}

}  // namespace

Config parse_config(const std::string& text, const std::string& source) {
  const YAML::Node document = load_document(text, source);
  std::vector<Entry> entries = Entry(source, name_of(source), Entry::line_of(document), document).members();
  Config config{.source = source};
  // Slots build on the defaults, and both on the settings, wherever the file has them.
  const auto stage_of = [](const Entry& entry) {
    return entry.key() == "slots" ? 2 : entry.key() == "defaults" ? 1 : 0;
  };
  for (const int stage : {0, 1, 2}) {
    for (const Entry& entry : entries) {
      if (stage_of(entry) != stage) continue;
      if (entry.key() == "slots") {
        config.slots = mapped(entry.members(), [&](const Entry& slot) { return read_slot(slot, config); });
      } else if (entry.key() == "defaults") {
        for (const Entry& option : entry.members()) {
          if (!read_slot_option(option, config.settings.isolation, config.defaults)) {
            option.unknown("cpus, memory, shares and env");
          }
        }
      } else if (entry.key() == "exclude") {
        config.exclude = read_gpus(entry);
      } else {
        read_setting(entry, config.settings);
      }
    }
  }
  return config;
}

}  // namespace gpuslot
