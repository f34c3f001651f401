#include "setup/preview.hpp"

#include <nlohmann/json.hpp>

#include "health/startable.hpp"
#include "inventory/request.hpp"
#include "inventory/store.hpp"
#include "leases/table.hpp"
#include "setup/host.hpp"
#include "sys/json.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

std::string or_none(const std::string& text) { return text.empty() ? "none" : text; }

std::string time_text(const std::optional<Duration>& time) { return time ? format_duration(*time) : "none"; }

/// Everything that the configuration decides, in its words.
Variables describe(const Inventory& inventory) {
  const Settings& settings = inventory.settings;
  const HealthSettings& health = settings.health;
  Variables values{{"kind", settings.kind},
                   {"isolation", isolation_name(settings.isolation)},
                   {"wait", time_text(settings.wait)},
                   {"counted", or_none(join(settings.counted, ", "))},
                   {"precreate", fmt::format("{}", settings.precreate)},
                   {"selectors", selectors_names.at(static_cast<std::size_t>(settings.selectors))},
                   {"queue.order", queue_order_names.at(static_cast<std::size_t>(settings.queue.order))},
                   {"queue.per_user", settings.queue.per_user == 0 ? "none" : std::to_string(settings.queue.per_user)},
                   {"jobs.isolation", settings.jobs.fenced ? "fenced" : "none"},
                   {"jobs.leftovers", settings.jobs.end_leftovers ? "end" : "keep"},
                   {"jobs.history", std::to_string(settings.jobs.history)},
                   {"health.probe", or_none(join(health.probe, " "))},
                   {"health.timeout", time_text(health.timeout)},
                   {"health.give_way", time_text(health.give_way)},
                   {"health.after_job", after_job_names.at(static_cast<std::size_t>(health.after_job))},
                   {"health.vfio_probe", or_none(join(health.vfio_probe, " "))},
                   {"health.recover", or_none(join(health.recover, " "))},
                   {"health.foreign", fmt::format("{}", health.foreign)},
                   {"health.foreign_memory", format_size(health.foreign_memory)}};
  for (const NamedPool& pool : inventory.pools) values["pool " + pool.name] = or_none(join(pool.slots, ", "));
  for (const Slot& slot : inventory.slots) {
    Strings parts = mapped(slot.gpus, [&](std::size_t gpu) {
      return inventory.gpus[gpu].id.str() + (inventory.gpus[gpu].missing ? " (missing)"
                                             : inventory.gpus[gpu].vfio  ? " (vfio)"
                                                                         : "");
    });
    if (slot.shares != 1) parts.push_back(fmt::format("shares {}", slot.shares));
    if (!slot.limits.cpus.empty()) parts.push_back("cpus " + format_cpus(slot.limits.cpus));
    if (slot.limits.memory != 0) parts.push_back("memory " + format_size(slot.limits.memory));
    if (slot.time_limit) parts.push_back("time_limit " + time_text(slot.time_limit));
    if (!slot.users.empty())
      parts.push_back(fmt::format("users {} ({} in all)", join(slot.users, " "), slot.uids.size()));
    for (const auto& [name, value] : slot.env) parts.push_back(fmt::format("{}={}", name, value.value_or("null")));
    values["slot " + slot.name] = join(parts, ", ");
  }
  return values;
}

Strings differences(const Variables& before, const Variables& after) {
  Strings changes;
  for (const auto& [key, value] : before) {
    if (!after.contains(key)) changes.push_back(fmt::format("remove {}: {}", key, value));
  }
  for (const auto& [key, value] : after) {
    if (!before.contains(key)) {
      changes.push_back(fmt::format("add {}: {}", key, value));
    } else if (before.at(key) != value) {
      changes.push_back(fmt::format("change {}: from {} to {}", key, before.at(key), value));
    }
  }
  return changes;
}

}  // namespace

Preview preview_setup(const std::string& config_file) {
  const HostPlan plan = with_nodes_checked(plan_host(LiveFiles(), config_file));
  if (!plan.config_error.empty()) throw Error(plan.config_error);
  const Inventory& after = plan.compiled.inventory;
  const auto stored = read_file(paths::inventory, 16 * mebibyte);
  const Inventory before = stored ? parse_inventory(*stored) : Inventory{};
  Preview preview{differences(describe(before), describe(after)), plan.compiled.warnings};
  std::ranges::move(unstartable_commands(after.settings.health), std::back_inserter(preview.warnings));
  if (read_file(paths::cdi_spec, 16 * mebibyte).value_or("") != installed_spec(after, spec_files())) {
    preview.changes.push_back(fmt::format("write {}", paths::cdi_spec));
  }
  if (preview.changes.empty() && stored != inventory_text(after))
    preview.changes.push_back(fmt::format("write {}", paths::inventory));
  const Selection offered = after.offered();
  for (const Lease& lease : stored ? Table(Table::Access::read).read().leases : Leases{}) {
    if (std::ranges::all_of(held_gpus(after, lease), [&](std::size_t gpu) { return contains(offered, gpu); })) continue;
    preview.warnings.push_back(lease.describe() + " holds a GPU that would be in no slot, and keeps it until it ends");
  }
  return preview;
}

}  // namespace gpuslot
