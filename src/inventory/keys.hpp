// The configuration's keys, each declared once. The parser, the stored inventory and `setup --check` all work from
// here. A key's default is the initial value of the member that it is bound to.
#pragma once

#include <functional>

#include "inventory/inventory.hpp"
#include "sys/json.hpp"

namespace gpuslot {

enum class KeyType {
  cdi_kind,
  choice,
  flag,
  time,
  positive_time,
  size,
  count,
  counted,
  command,
  probe,
  cpus,
  cgroups,
  daemons,
  users,
  env
};

struct KeyRule {
  KeyType type;
  Strings choices;
  unsigned most = 0;         ///< for a count
  bool may_be_none = false;  ///< the value may be "none", which stands for no limit and is stored as null
};

/// A key that is bound to a member of the object given to keys_of, which must outlive the key. `get` and `set` pass
/// that member's value in the form in which the inventory stores it.
struct Key {
  std::string_view name;  ///< the name in config.yaml, as "section.key" if the key is in a section
  const char* stored;     ///< the name in the stored inventory
  KeyRule rule;
  std::function<Json()> get;
  std::function<void(const Json&)> set;
};
using Keys = std::vector<Key>;

Keys keys_of(Settings& settings);
/// Returns the keys that a slot has in common with `defaults`.
Keys keys_of(Slot& slot);
/// Returns the slot's keys whose values differ from the built-in defaults.
Keys changed_keys_of(Slot& slot);

/// Returns the key's value as people write it.
std::string value_text(const Key& key);

}  // namespace gpuslot
