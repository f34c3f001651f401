#include "inventory/config.hpp"

#include <algorithm>

#include "hardware/vendor.hpp"
#include "inventory/config_entry.hpp"
#include "inventory/config_pools.hpp"
#include "inventory/names.hpp"
#include "inventory/request.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

constexpr std::size_t most_variables = 256;

bool looks_like_uuid(const std::string& text) {
  return std::ranges::any_of(vendors(), [&](const Vendor& vendor) {
    return contains(vendor.uuid_prefixes, lower(text.substr(0, text.find('-') + 1)));
  });
}

std::vector<GpuName> read_gpus(const Entry& list) {
  return mapped(list.names(), [](const Entry& item) {
    if (!GpuId::parse(item.text()) && !looks_like_uuid(item.text())) {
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
}

/// The keys that a slot has in common with `defaults`.
bool read_slot_option(const Entry& entry, Isolation isolation, SlotConfig& config) {
  Slot& slot = config.slot;
  const std::string word = entry.is_scalar() ? lower(entry.text()) : "";
  if (entry.key() == "cpus") {
    config.local_cpus = word == "local";
    slot.limits.cpus.clear();
    if (config.local_cpus || word == "none") return true;
    if (entry.names().empty()) entry.reject("a list such as 0-15,32-47, local or none");
    for (const Entry& item : entry.names()) {
      slot.limits.cpus.merge(item.parsed(parse_cpus, "a list such as 0-15,32-47, local or none"));
    }
  } else if (entry.key() == "memory") {
    slot.limits.memory = word == "none" ? 0 : entry.size();
  } else if (entry.key() == "shares") {
    slot.shares = entry.count(1000);
  } else if (entry.key() == "time_limit") {
    slot.time_limit = word == "none" ? std::nullopt : std::optional(entry.duration());
    if (slot.time_limit == Duration(0)) entry.reject("more than 0, or none");
  } else if (entry.key() == "users") {
    slot.users = word == "all" ? Strings{} : mapped(entry.names(), [](const Entry& name) { return name.text(); });
    if (slot.users.empty() && word != "all") entry.reject("names of users, or of groups after an @, or all");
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
        option.unknown("gpus, cpus, memory, shares, env, time_limit and users");
      }
    }
  } else {
    slot.gpus = read_gpus(entry);
  }
  if (slot.gpus.empty()) entry.fail(fmt::format("slot '{}' has no 'gpus'", entry.key()));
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
    } else if (entry.key() == "after_job") {
      health.after_job = entry.choice<AfterJob>(after_job_names);
    } else if (entry.key() == "vfio_probe") {
      health.vfio_probe = read_command(entry);
    } else if (entry.key() == "recover") {
      health.recover = read_command(entry);
    } else {
      entry.unknown("probe, vfio_probe, timeout, give_way, after_job, recover, foreign and foreign_memory");
    }
  }
}

void read_queue(const Entry& map, QueueSettings& queue) {
  for (const Entry& entry : map.members()) {
    if (entry.key() == "order") {
      queue.order = entry.choice<QueueOrder>(queue_order_names);
    } else if (entry.key() == "per_user") {
      queue.per_user = entry.is_scalar() && lower(entry.text()) == "none" ? 0 : entry.count(10000);
    } else {
      entry.unknown("order and per_user");
    }
  }
}

void read_jobs(const Entry& map, JobSettings& jobs) {
  for (const Entry& entry : map.members()) {
    if (entry.key() == "isolation") {
      jobs.fenced = entry.choice<bool>(std::array{"none", "fenced"});
    } else if (entry.key() == "leftovers") {
      jobs.end_leftovers = entry.choice<bool>(std::array{"keep", "end"});
    } else if (entry.key() == "history") {
      jobs.history = entry.count(1000000);
    } else {
      entry.unknown("isolation, leftovers and history");
    }
  }
}

void read_setting(const Entry& entry, Config& config) {
  Settings& settings = config.settings;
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
    const Strings pools = mapped(config.pools, [](const PoolConfig& pool) { return pool.name; });
    settings.counted = mapped(entry.names(), [&](const Entry& item) {
      const auto pool = PoolName::parse(item.text(), pools);
      if (!pool || pool->count == 0) item.reject("a counted request such as any-2");
      return lower(item.text());
    });
  } else if (entry.key() == "precreate") {
    settings.precreate = entry.flag();
  } else if (entry.key() == "selectors") {
    settings.selectors = entry.choice<Selectors>(selectors_names);
  } else if (entry.key() == "pools") {
    config.pools = read_pools(entry);
  } else if (entry.key() == "queue") {
    read_queue(entry, settings.queue);
  } else if (entry.key() == "jobs") {
    read_jobs(entry, settings.jobs);
  } else if (entry.key() == "health") {
    read_health(entry, settings.health);
  } else {
    entry.unknown(
        "kind, isolation, wait, counted, precreate, selectors, exclude, defaults, slots, pools, queue, jobs and "
        "health");
  }
}

}  // namespace

Config parse_config(const std::string& text, const std::string& source) {
  const std::vector<Entry> entries = Entry::load(text, source).members();
  Config config{.source = source};
  // Slots build on the defaults, both on the settings, and `counted` on the pools, wherever the file has them.
  const auto stage_of = [](const Entry& entry) {
    return entry.key() == "slots" ? 2 : entry.key() == "defaults" || entry.key() == "counted" ? 1 : 0;
  };
  for (const int stage : {0, 1, 2}) {
    for (const Entry& entry : entries) {
      if (stage_of(entry) != stage) continue;
      if (entry.key() == "slots") {
        config.slots = mapped(entry.members(), [&](const Entry& slot) { return read_slot(slot, config); });
      } else if (entry.key() == "defaults") {
        for (const Entry& option : entry.members()) {
          if (!read_slot_option(option, config.settings.isolation, config.defaults)) {
            option.unknown("cpus, memory, shares, env, time_limit and users");
          }
        }
      } else if (entry.key() == "exclude") {
        config.exclude = read_gpus(entry);
      } else {
        read_setting(entry, config);
      }
    }
  }
  return config;
}

}  // namespace gpuslot
