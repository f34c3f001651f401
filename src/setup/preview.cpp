#include "admin/leave_fence.hpp"
#include "faults/probe.hpp"
#include "inventory/keys.hpp"
#include "inventory/store.hpp"
#include "leases/table.hpp"
#include "setup/host.hpp"
#include "setup/setup.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

/// Returns everything that the configuration decides, as names and values in the configuration's own words.
Variables describe(Inventory inventory) {
  Variables values;
  for (const Key& key : keys_of(inventory.settings)) values[std::string(key.name)] = value_text(key);
  for (const NamedPool& pool : inventory.pools)
    values["pool " + pool.name] = pool.slots.empty() ? "none" : join(pool.slots, ", ");
  for (Slot& slot : inventory.slots) {
    Strings parts = mapped(slot.gpus, [&](std::size_t index) {
      const Gpu& gpu = inventory.gpus[index];
      if (gpu.missing) return gpu.id.str() + " (missing)";
      return gpu.id.str() + (gpu.vfio ? " (vfio)" : "");
    });
    for (const Key& key : changed_keys_of(slot)) parts.push_back(fmt::format("{} {}", key.name, value_text(key)));
    if (!slot.users.empty()) parts.push_back(fmt::format("{} users in all", slot.uids.size()));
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
  require_no_fence("setup --check");
  const HostPlan plan = with_nodes_checked(plan_host(LiveFiles(), config_file));
  if (!plan.config_error.empty()) throw Error(plan.config_error);
  const Inventory& after = plan.compiled.inventory;
  const auto stored = read_file(paths::inventory, 16 * mebibyte);
  const Inventory before = stored ? parse_inventory(*stored) : Inventory{};
  Preview preview{differences(describe(before), describe(after)), plan.compiled.warnings, left_out_gpus(after)};
  std::ranges::move(unstartable_commands(after.settings), std::back_inserter(preview.warnings));
  if (read_file(paths::cdi_spec, 16 * mebibyte).value_or("") != installed_spec(after, spec_files())) {
    preview.changes.push_back(fmt::format("write {}", paths::cdi_spec));
  }
  if (preview.changes.empty() && stored != inventory_text(after))
    preview.changes.push_back(fmt::format("write {}", paths::inventory));
  if (!stored) return preview;
  const Selection offered = after.offered();
  for (const Lease& lease : live_leases()) {
    if (std::ranges::all_of(held_gpus(after, lease), [&](std::size_t gpu) { return contains(offered, gpu); })) continue;
    preview.warnings.push_back(lease.describe() + " holds a GPU that would be in no slot, and keeps it until it ends");
  }
  return preview;
}

}  // namespace gpuslot
