#include "setup/setup.hpp"

#include <algorithm>
#include <csignal>

#include "admin/check.hpp"
#include "admin/leave_fence.hpp"
#include "admin/unleased.hpp"
#include "cdi/installed.hpp"
#include "client/connection.hpp"
#include "confine/guard.hpp"
#include "faults/fault_log.hpp"
#include "faults/kernel_faults.hpp"
#include "faults/marking.hpp"
#include "faults/probe.hpp"
#include "faults/probe_record.hpp"
#include "hardware/vendor_tools.hpp"
#include "inventory/access.hpp"
#include "inventory/store.hpp"
#include "leases/endings.hpp"
#include "leases/ledger.hpp"
#include "leases/table.hpp"
#include "observe/use.hpp"
#include "setup/directories.hpp"
#include "setup/host.hpp"
#include "setup/podman.hpp"
#include "setup/running_service.hpp"
#include "sys/ignored_signal.hpp"
#include "sys/paths.hpp"
#include "sys/warn.hpp"

namespace gpuslot {
namespace {

/// Logs each GPU that has gone missing, or has been found again, since the inventory `before`.
void record_losses(const Inventory& before, const Inventory& now) {
  Conditions cards(now.gpus.size());
  Selection changed;
  for (const std::size_t index : now.offered()) {
    const Gpu& gpu = now.gpus[index];
    if (gpu.missing) cards[index] = {State::missing, "missing"};
    const auto old = std::ranges::find(before.gpus, gpu.number, &Gpu::number);
    if (old != before.gpus.end() && old->missing != gpu.missing) changed.push_back(index);
  }
  if (!changed.empty()) log_health(now, cards, changed, "found again");
}

/// Installs the twins, the inventory and the CDI spec. Every step that can fail for want of space comes before the
/// first change to what is handed out. Returns whether the state that is kept for the next boot was stored too.
bool publish(const HostPlan& plan, const SpecFiles& files, gid_t group) {
  const Inventory& inventory = plan.compiled.inventory;
  // The old inventory may be absent or damaged. Neither is an error, as it is about to be replaced.
  const Inventory before = load_inventory_if_any().value_or(Inventory{});
  publish_marks();
  Draft inventory_file(paths::inventory, inventory_text(inventory));
  std::optional<Draft> spec_file;
  if (const std::string spec = installed_spec(inventory, files); !spec.empty()) {
    make_directories(dirname(paths::cdi_spec));
    spec_file.emplace(paths::cdi_spec, spec);
  }
  const std::vector<Node> nodes = container_nodes(inventory, without_vfio(inventory).offered());
  make_twins(nodes, group);

  // A full disk must not keep the GPUs from working after a boot.
  const bool stored = warn_on_error([&] {
    make_state_directory();
    replace_file(paths::numbers, remembered_text(plan.compiled.remembered));
    replace_file(paths::last_good_config, last_good_text(plan.config_text));
    trim_ledger(inventory.settings.jobs.history);
    if (!inventory.settings.health.recover.empty()) prepare_recoveries();
  });
  // The twins come first, then the inventory, then the spec, so each is in place before anything can ask for it.
  inventory_file.commit();
  if (spec_file) {
    spec_file->commit();
  } else {
    remove_file(paths::cdi_spec);
  }
  remove_twins_except(nodes);
  record_losses(before, inventory);
  const bool marks_stored = warn_on_error(store_marks);
  return marks_stored && stored;
}

HostPlan plan_with_nodes_made() {
  note_vendors_facts();
  const HostPlan found = plan_host(LiveFiles());
  for (const VendorTools& vendor : vendor_tools()) vendor.make_nodes(found.compiled.inventory.gpus);
  const bool has_new_spec = refresh_vendors_specs(found.compiled.inventory);
  return with_nodes_checked(has_new_spec ? plan_host(LiveFiles()) : found);
}

SetupResult set_up_under_lock() {
  const SpecFiles files = spec_files();
  const HostPlan plan = plan_with_nodes_made();
  // The default slots could hand out the very GPU that the broken file means to exclude.
  if (!plan.usable) throw Error(plan.config_error + ". Nothing was set up");
  const Inventory& inventory = plan.compiled.inventory;
  for (const auto& warning : plan.compiled.warnings) warn("warning: " + warning);
  for (const auto& error : unstartable_commands(inventory.settings))
    warn(fmt::format("{}. Fix: sudoedit {}", error, paths::config));

  // A change to `unleased: deny` is refused at once if the kernel cannot have the guard. After a boot into such a
  // kernel there is no stored inventory, so the GPUs are handed out all the same, and `setup` fails only at its end.
  if (inventory.settings.deny_unleased && !load_inventory_if_any().value_or(inventory).settings.deny_unleased)
    require_guard_support();
  const gid_t group = ensure_group();
  // If the directory of leases has gone, the inventory is removed too, so that nothing is handed out before the service
  // has restored the lost leases.
  const bool is_first = !exists(paths::leases);
  if (is_first) remove_file(paths::inventory);
  if (has_members_files()) have_service_take_over();
  make_run_directories();
  restore_services_files();
  const bool stored = publish(plan, files, group);
  try {
    register_precreate(inventory, files);
  } catch (const Error& error) {
    warn(fmt::format("warning: the precreate hook is not enabled: {}", error.what()));
  }
  warn_on_error([&] { update_spec_link(inventory.settings.kind, wants_spec_link()); });
  note_idle_memory(inventory);
  prepare_counting();
  if (is_first) warn_on_error(record_lost_jobs);
  if (inventory.settings.deny_unleased) require_guard_support();
  apply_unleased(inventory);
  if (!plan.config_error.empty()) throw Error(plan.config_error + ". The last good configuration stays in use");
  return {inventory, stored};
}

}  // namespace

SetupResult set_up_host() {
  require_root("setup");
  leave_fence("setup");
  SetupResult result;
  with_operator_lock([&] {
    // udev restarts `setup` at each event. Finishing instead is quick, and leaves no drafts behind.
    const IgnoredSignal termination(SIGTERM);
    result = set_up_under_lock();
  });
  change_probe_record([](const ProbeRecord&) {});  // writing the record sets disk space aside for it
  // Leases that have outlasted a removal of gpuslot need the service again, for their limits and their ends.
  start_service_if_needed();
  return result;
}

}  // namespace gpuslot
