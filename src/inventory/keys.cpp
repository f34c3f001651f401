#include "inventory/keys.hpp"

#include "sys/json_fields.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

template <typename Value>
Key key(std::string_view name, const char* stored, Value& value, KeyRule rule) {
  return {name, stored, std::move(rule), [&value] { return Json(value); },
          [&value](const Json& json) { value = json.is_null() ? Value{} : json.get<Value>(); }};
}

Key key(std::string_view name, const char* stored, CpuSet& cpus, KeyRule rule) {
  return {
      name, stored, std::move(rule), [&cpus] { return Json(format_cpus(cpus)); },
      [&cpus](const Json& json) { cpus = json.is_null() ? CpuSet{} : parse_cpus(json.get<std::string>()).value(); }};
}

/// Binds the key for the probe, whose value is one command, or an object with a command for each vendor.
Key probe_key(std::string_view name, const char* stored, HealthSettings& health) {
  return {name,
          stored,
          {KeyType::probe},
          [&health] { return health.vendor_probes.empty() ? Json(health.probe) : Json(health.vendor_probes); },
          [&health](const Json& json) {
            if (json.is_object()) {
              json.get_to(health.vendor_probes);
            } else {
              json.get_to(health.probe);
            }
          }};
}

/// Binds a key to an enum or a bool whose values have these names, in order. An inventory of format 1 has a JSON
/// boolean in the place of a bool's name.
template <typename Value>
Key one_of(std::string_view name, const char* stored, Value& value, const Strings& names) {
  return {name,
          stored,
          {KeyType::choice, names},
          [&value, names] { return Json(names.at(static_cast<std::size_t>(value))); },
          [&value, names](const Json& json) {
            value =
                json.is_boolean() ? static_cast<Value>(json.get<bool>()) : named(names, json.get<std::string>(), value);
          }};
}

}  // namespace

Keys keys_of(Settings& settings) {
  using enum KeyType;
  HealthSettings& health = settings.health;
  return {
      key("kind", "kind", settings.kind, {cdi_kind}),
      one_of("isolation", "isolation", settings.isolation, {"fenced", "cooperative"}),
      key("wait", "wait_ms", settings.wait, {time}),
      key("counted", "counted", settings.counted, {counted}),
      key("precreate", "precreate", settings.precreate, {flag}),
      one_of("selectors", "selectors", settings.selectors, {selectors_names.begin(), selectors_names.end()}),
      one_of("unleased", "unleased", settings.deny_unleased, {"allow", "deny"}),
      key("unleased_except", "unleased_except", settings.unleased_except, {cgroups}),
      key("notify", "notify", settings.notify, {.type = command, .may_be_none = true}),
      one_of("queue.order", "order", settings.queue.order, {"arrival", "fair"}),
      key("queue.per_user", "per_user", settings.queue.per_user, {.type = count, .most = 10000, .may_be_none = true}),
      key("queue.backfill", "backfill", settings.queue.backfill, {flag}),
      one_of("jobs.isolation", "fenced_jobs", settings.jobs.fenced, {"none", "fenced"}),
      one_of("jobs.leftovers", "end_leftovers", settings.jobs.end_leftovers, {"keep", "end"}),
      key("jobs.history", "history", settings.jobs.history, {.type = count, .most = 1000000}),
      probe_key("health.probe", "probe", health),
      key("health.vfio_probe", "vfio_probe", health.vfio_probe, {.type = command, .may_be_none = true}),
      key("health.timeout", "timeout_ms", health.timeout, {positive_time}),
      key("health.give_way", "give_way_ms", health.give_way, {time}),
      one_of("health.after_job", "after_job", health.after_job, {"failure", "always", "never"}),
      one_of("health.clean", "clean", health.clean, {"auto", "always", "never"}),
      key("health.recover", "recover", health.recover, {.type = command, .may_be_none = true}),
      key("health.foreign", "foreign", health.foreign, {flag}),
      key("health.foreign_memory", "foreign_memory", health.foreign_memory, {size}),
      key("health.foreign_except", "foreign_except", health.foreign_except, {daemons}),
      key("health.end_holders", "end_holders_ms", health.end_holders, {.type = positive_time, .may_be_none = true}),
  };
}

Keys keys_of(Slot& slot) {
  using enum KeyType;
  return {
      key("shares", "shares", slot.shares, {.type = count, .most = 1000}),
      key("vram_shares", "vram_shares", slot.vram_shares, {.type = count, .most = 1000}),
      key("cpus", "cpus", slot.limits.cpus, {.type = cpus, .may_be_none = true}),
      key("memory", "memory", slot.limits.memory, {.type = size, .may_be_none = true}),
      key("time_limit", "time_limit_ms", slot.time_limit, {.type = positive_time, .may_be_none = true}),
      key("idle_limit", "idle_limit_ms", slot.idle_limit, {.type = positive_time, .may_be_none = true}),
      key("users", "users", slot.users, {users}),
      key("env", "env", slot.env, {env}),
  };
}

Keys changed_keys_of(Slot& slot) {
  static Slot plain;
  static const std::vector<Json> defaults = mapped(keys_of(plain), [](const Key& each) { return each.get(); });
  // `without` visits each key once and in order, so `usual` keeps step with the keys.
  const Json* usual = defaults.data();
  return without(keys_of(slot), [&](const Key& each) { return each.get() == *usual++; });
}

std::string value_text(const Key& key) {
  const Json value = key.get();
  if (value.empty() || (key.rule.may_be_none && value == 0)) return "none";
  switch (key.rule.type) {
    case KeyType::time:
    case KeyType::positive_time:
      return format_duration(value.get<Duration>());
    case KeyType::size:
      return format_size(value);
    case KeyType::env:
      return join(mapped(value.get<Environment>(),
                         [](const auto& each) { return each.first + "=" + each.second.value_or("null"); }),
                  " ");
    case KeyType::probe:
      if (value.is_array()) return join(value, " ");
      return join(mapped(value.get<std::map<std::string, Strings>>(),
                         [](const auto& each) {
                           return fmt::format("{}: {}", each.first,
                                              each.second.empty() ? "none" : join(each.second, " "));
                         }),
                  ", ");
    default:
      if (value.is_array()) return join(value, key.rule.type == KeyType::counted ? ", " : " ");
      return value.is_string() ? value.get<std::string>() : value.dump();
  }
}

}  // namespace gpuslot
