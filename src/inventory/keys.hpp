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
  bool may_be_none = false;  ///< "none" then stands for no limit, which is stored as null
};

/// It refers to a member of the object that it was made from, and passes that member's value in the stored form.
struct Key {
  std::string_view name;  ///< in config.yaml, after its section and a dot
  const char* stored;     ///< in the inventory
  KeyRule rule;
  std::function<Json()> get;
  std::function<void(const Json&)> set;
};
using Keys = std::vector<Key>;

Keys keys_of(Settings& settings);
/// Those that a slot has in common with `defaults`.
Keys keys_of(Slot& slot);
/// Those of them that do not have their defaults.
Keys changed_keys_of(Slot& slot);

/// The key's value as people write it.
std::string value_text(const Key& key);

}  // namespace gpuslot
