#include "inventory/config.hpp"

#include <algorithm>

#include "hardware/vendor.hpp"
#include "inventory/keys.hpp"
#include "inventory/names.hpp"
#include "inventory/request.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"
#include "sys/paths.hpp"

namespace gpuslot {
namespace {

constexpr std::size_t most_variables = 256;

bool looks_like_uuid(const std::string& text) {
  return std::ranges::any_of(vendors(), [&](const Vendor& vendor) {
    return contains(vendor.uuid_prefixes, lower(text.substr(0, text.find('-') + 1)));
  });
}

/// Joins the names as in "a, b or c", with `last` as the word before the last name.
std::string in_words(const Strings& names, std::string_view last) {
  return fmt::format("{} {} {}", join({names.begin(), names.end() - 1}, ", "), last, names.back());
}

std::vector<GpuName> read_gpus(const Entry& list) {
  return mapped(list.names(), [](const Entry& item) {
    if (!GpuId::parse(item.text()) && !looks_like_uuid(item.text())) {
      item.reject("a PCI address such as 0000:09:00.0, or a UUID");
    }
    return GpuName{item.text(), item.line()};
  });
}

/// Returns `env`, which has a slot's variables from `defaults`, with the variables of the map added.
Environment read_env(const Entry& map, Isolation isolation, Environment env) {
  for (const Entry& entry : map.members()) {
    const std::string& name = entry.key();
    if (name.empty() || !is_made_of(name, "_") || (name[0] >= '0' && name[0] <= '9')) {
      entry.fail(quote(name) + " is not a variable's name");
    }
    if (name.starts_with("GPUSLOT_")) entry.fail(fmt::format("gpuslot sets {} itself", name));
    for (const Vendor& vendor : vendors()) {
      if (!contains(vendor.reserved, name)) continue;
      if (!entry.is_null())
        entry.fail(fmt::format("gpuslot sets {} to match the lease; it can only be dropped, with null", name));
      if (isolation == Isolation::cooperative && name == vendor.selector) {
        entry.fail(fmt::format("cooperative isolation depends on {}, so it cannot be dropped", name));
      }
    }
    env[name] = entry.is_null() ? std::nullopt : std::optional(entry.text());
    if (env.size() > most_variables) entry.fail("'env' has more than the limit of 256 variables");
  }
  return env;
}

Strings texts_of(const std::vector<Entry>& entries) { return mapped(entries, std::mem_fn(&Entry::text)); }

std::string word_of(const Entry& entry) { return entry.is_scalar() ? lower(entry.text()) : ""; }

CpuSet read_cpus(const Entry& entry) {
  constexpr const char* expected = "a list such as 0-15,32-47, local or none";
  CpuSet cpus;
  if (word_of(entry) == "local") return cpus;
  if (entry.names().empty()) entry.reject(expected);
  for (const Entry& item : entry.names()) cpus.merge(item.parsed(parse_cpus, expected));
  return cpus;
}

Strings read_counted(const Entry& entry, const Config& config) {
  const Strings pools = mapped(config.pools, [](const PoolConfig& pool) { return pool.name; });
  return mapped(entry.names(), [&](const Entry& item) {
    const auto pool = PoolName::parse(item.text(), pools);
    if (!pool || pool->count == 0) item.reject("a counted request such as any-2");
    return lower(item.text());
  });
}

/// Reads a cgroup's path. People copy such paths from /proc/PID/cgroup, from systemctl status and from /sys/fs/cgroup,
/// so each of those forms is accepted.
std::string read_cgroup(const Entry& entry) {
  std::string text = entry.text();
  for (const std::string_view start : {"0::", paths::cgroups}) {
    if (text.starts_with(start)) text.erase(0, start.size());
  }
  Strings parts = without(split(text, '/'), &std::string::empty);
  const auto is_bad = [](const std::string& part) {
    return part == "." || part == ".." || part.size() > 200 || !is_made_of(part, "_-.@:\\");
  };
  if (parts.empty() || parts.size() > 16 || std::ranges::any_of(parts, is_bad) ||
      (parts.size() == 1 && parts[0].ends_with(".service")))
    entry.reject("the whole path of a cgroup, such as system.slice/render.service");
  return join(parts, "/");
}

/// Reads a program's whole path, or else a cgroup's path.
std::string read_daemon(const Entry& entry) {
  std::string text = entry.text();
  const bool is_cgroup =
      !text.starts_with('/') || text.starts_with(paths::cgroups) || text.find(".slice") != std::string::npos;
  return is_cgroup ? read_cgroup(entry) : text;
}

Strings read_command(const Entry& entry) {
  return is_made_of(word_of(entry), "_-+./") ? texts_of(entry.items()) : Strings{"/bin/sh", "-c", entry.text()};
}

Strings read_probe(const Entry& entry) {
  if (entry.is_null() || word_of(entry) == builtin_probe) return {builtin_probe};
  return word_of(entry) == "none" ? Strings{} : read_command(entry);
}

Json read_vendor_probes(const Entry& map) {
  Strings names = mapped(vendors(), [](const Vendor& vendor) { return std::string(vendor.name); });
  names.emplace_back(other_vendor);
  Json probes = Json::object();
  for (const Entry& entry : map.members()) {
    if (!contains(names, lower(entry.key()))) entry.unknown(in_words(names, "and"));
    probes[lower(entry.key())] = read_probe(entry);
  }
  return probes;
}

/// Reads a key's value, and returns it in the form in which the inventory stores it.
Json read_value(const Entry& entry, const Key& key, const Config& config) {
  const KeyRule& rule = key.rule;
  const std::string word = word_of(entry);
  if (rule.may_be_none && (word == "none" || (word == "never" && rule.type == KeyType::positive_time))) return {};
  switch (rule.type) {
    case KeyType::cdi_kind:
      if (!is_cdi_kind(entry.text())) entry.reject("a domain and a class of two letters or more, as in vendor.com/gpu");
      return entry.text();
    case KeyType::choice:
      if (!contains(rule.choices, word)) entry.reject(in_words(rule.choices, "or"));
      return word;
    case KeyType::flag:
      return entry.flag();
    case KeyType::positive_time:
      if (entry.duration() == Duration(0)) entry.reject(rule.may_be_none ? "more than 0, or none" : "more than 0");
      [[fallthrough]];
    case KeyType::time:
      return entry.duration().count();
    case KeyType::size:
      return entry.size();
    case KeyType::count:
      return entry.count(rule.most);
    case KeyType::counted:
      return read_counted(entry, config);
    case KeyType::command:
      return read_command(entry);
    case KeyType::probe:
      return entry.is_map() ? read_vendor_probes(entry) : Json(read_probe(entry));
    case KeyType::cpus:
      return format_cpus(read_cpus(entry));
    case KeyType::cgroups:
      return mapped(entry.names(), read_cgroup);
    case KeyType::daemons:
      return mapped(entry.names(), read_daemon);
    case KeyType::users:
      if (entry.names().empty()) entry.reject("names of users, or of groups after an @, or all");
      return word == "all" ? Strings{} : texts_of(entry.names());
    case KeyType::env:
      return read_env(entry, config.settings.isolation, key.get().get<Environment>());
  }
  return {};
}

/// Reads an entry that is one of `keys`, or a section of them. `known` has the other keys that may stand here, for the
/// error that lists them.
void read_key(const Entry& entry, const Keys& keys, const Config& config, Strings known,
              const std::string& section = "") {
  bool is_section = false;
  for (const Key& key : keys) {
    if (!key.name.starts_with(section)) continue;
    const Strings parts = split(key.name.substr(section.size()), '.');
    if (parts == Strings{entry.key()}) {
      key.set(read_value(entry, key, config));
      return;
    }
    is_section = is_section || parts[0] == entry.key();
    add_once(known, parts[0]);
  }
  if (!is_section) entry.unknown(in_words(known, "and"));
  for (const Entry& member : entry.members()) read_key(member, keys, config, {}, entry.key() + ".");
}

void read_slot_key(const Entry& entry, const Config& config, SlotConfig& slot, const Strings& known) {
  read_key(entry, keys_of(slot.slot), config, known);
  if (entry.key() == "cpus") slot.local_cpus = word_of(entry) == "local";
}

SlotConfig read_slot(const Entry& entry, const Config& config) {
  if (!is_cdi_device_name(entry.key()) || entry.key().size() > 64) {
    entry.fail(quote(entry.key()) + " cannot name a slot: use up to 64 letters and digits, with _ - . or : between");
  }
  if (is_reserved_name(entry.key())) entry.fail(quote(entry.key()) + " cannot name a slot: it is already a request");
  SlotConfig slot = config.defaults;
  slot.slot.name = entry.key();
  slot.line = entry.line();
  bool names_gpus = !entry.is_map();
  if (entry.is_map()) {
    for (const Entry& option : entry.members()) {
      if (option.key() == "gpus") {
        slot.gpus = read_gpus(option);
        names_gpus = true;
      } else {
        read_slot_key(option, config, slot, {"gpus"});
      }
    }
  } else {
    slot.gpus = read_gpus(entry);
  }
  if (slot.gpus.empty() && (names_gpus || !number_after("slot", entry.key())))
    entry.fail(fmt::format("slot '{}' has no 'gpus'", entry.key()));
  return slot;
}

void read_slots(const Entry& map, Config& config) {
  for (const Entry& entry : map.members()) {
    SlotConfig slot = read_slot(entry, config);
    if (slot.gpus.empty()) {
      config.adjusted_slots.push_back(std::move(slot));
    } else {
      config.slots.push_back(std::move(slot));
    }
  }
  if (config.slots.empty() || config.adjusted_slots.empty()) return;
  const SlotConfig& adjusted = config.adjusted_slots.front();
  throw config_error(config.source, adjusted.line,
                     fmt::format("slot '{}' has no 'gpus', and '{}' has; give them to every slot, or to none",
                                 adjusted.slot.name, config.slots.front().slot.name));
}

}  // namespace

Config parse_config(const std::string& text, const std::string& source) {
  const std::vector<Entry> entries = Entry::load(text, source).members();
  Config config{.source = source};
  // The keys are read in stages, whatever their order in the file. `slots` builds on `defaults`; those two and `jobs`
  // depend on `isolation`; and `counted` depends on `pools`.
  const auto stage_of = [](const Entry& entry) {
    if (entry.key() == "slots") return 2;
    return contains(std::array{"defaults", "counted", "jobs"}, entry.key()) ? 1 : 0;
  };
  for (const int stage : {0, 1, 2}) {
    if (stage == 1) config.settings.jobs.fenced = config.settings.isolation == Isolation::fenced;
    for (const Entry& entry : entries) {
      if (stage_of(entry) != stage) continue;
      if (entry.key() == "slots") {
        read_slots(entry, config);
      } else if (entry.key() == "defaults") {
        for (const Entry& option : entry.members()) read_slot_key(option, config, config.defaults, {});
      } else if (entry.key() == "exclude") {
        config.exclude = read_gpus(entry);
      } else if (entry.key() == "pools") {
        config.pools = read_pools(entry);
      } else {
        read_key(entry, keys_of(config.settings), config, {"exclude", "defaults", "slots", "pools"});
      }
    }
  }
  const Settings& settings = config.settings;
  const auto unleased = std::ranges::find(entries, "unleased", &Entry::key);
  if (settings.deny_unleased && (settings.isolation != Isolation::fenced || !settings.jobs.fenced))
    unleased->fail("'unleased: deny' lets in only what is fenced, so 'isolation' and 'jobs.isolation' must be fenced");
  return config;
}

}  // namespace gpuslot
