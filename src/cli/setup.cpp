#include <algorithm>
#include <csignal>

#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "health/marks.hpp"
#include "inventory/grant.hpp"
#include "inventory/store.hpp"
#include "leases/recovery.hpp"
#include "setup/folders.hpp"
#include "setup/host.hpp"
#include "setup/installation.hpp"
#include "setup/nvidia_nodes.hpp"
#include "setup/podman.hpp"
#include "sys/file.hpp"
#include "sys/paths.hpp"

namespace gpuslot::cli {
namespace {

void record_losses(const Inventory& now) {
  if (!exists(paths::inventory)) return;
  Inventory before;
  try {
    before = load_inventory();
  } catch (const Error&) {
    return;  // damaged, and about to be replaced
  }
  for (const std::size_t index : now.offered()) {
    const Gpu& gpu = now.gpus[index];
    const auto old = std::ranges::find(before.gpus, gpu.number, &Gpu::number);
    if (old == before.gpus.end() || old->missing == gpu.missing) continue;
    record(gpu_event(gpu.missing ? "fault" : "recovered", now, {index}, gpu.missing ? "missing" : "found again"));
  }
}

/// Twins before the inventory, and that before the spec: each is in place before anything can ask for it.
void publish(const Inventory& inventory, const SpecFiles& files, gid_t group) {
  publish_marks();
  update_twins(container_nodes(inventory, inventory.offered()), group);
  record_losses(inventory);
  replace_file(paths::inventory, inventory_text(inventory));
  if (const std::string spec = installed_spec(inventory, files); spec.empty()) {
    unlink(paths::cdi_spec);
  } else {
    make_folders(parent_of(paths::cdi_spec));
    replace_file(paths::cdi_spec, spec);
  }
}

}  // namespace

int setup() {
  const Fd lock = lock_as_operator("setup");
  std::signal(SIGTERM, SIG_IGN);  // udev restarts us at each event; finishing is quick, and leaves no drafts behind
  const SpecFiles files = spec_files();
  const HostPlan found = plan_host(LiveFiles());
  make_nvidia_nodes(found.compiled.inventory.gpus);
  const HostPlan plan = with_nodes_checked(found);
  // The default slots could hand out the very GPU that the broken file means to exclude.
  if (!plan.usable) throw Error(plan.config_error + ". Nothing was set up");
  const Inventory& inventory = plan.compiled.inventory;
  for (const auto& warning : plan.compiled.warnings) tell("warning: " + warning);

  // A full disk must not keep the GPUs from working after a boot.
  int failures = 0;
  const auto on_disk = [&](const std::function<void()>& step) {
    failures += report_errors([&] {
      step();
      return 0;
    });
  };
  const gid_t group = ensure_group();
  // With no inventory, nothing is handed out before the lost leases are back.
  if (!exists(paths::leases)) unlink(paths::inventory);
  make_run_folders(group);
  const Table table(Table::Access::change);
  recover_leases(table, !exists(paths::inventory));
  on_disk([&] {
    make_state_folder(group);
    replace_file(paths::numbers, remembered_text(plan.compiled.remembered));
    replace_file(paths::last_good_config, last_good_text(plan.config_text));
  });
  publish(inventory, files, group);
  on_disk(store_marks);
  try {
    const bool wanted = inventory.settings.precreate && !inventory.slots.empty();
    register_precreate(wanted ? std::optional(files.hook) : std::nullopt);
  } catch (const Error& error) {
    tell(std::string("warning: the precreate hook is not enabled: ") + error.what());
  }
  table.sweep(table.read());

  if (!plan.config_error.empty()) throw Error(plan.config_error + ". The last good configuration stays in use");
  const std::size_t count = inventory.slots.size();
  print(count == 0 ? "No GPU to hand out; no CDI spec written.\n"
                   : std::to_string(count) + (count == 1 ? " slot" : " slots") + " ready: podman run --device " +
                         inventory.settings.kind + "=any IMAGE\n");
  return failures == 0 ? 0 : 1;
}

}  // namespace gpuslot::cli
