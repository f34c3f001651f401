// `setup`, `service` and `snapshot`.
#include "setup/setup.hpp"

#include "admin/check.hpp"
#include "admin/leave_fence.hpp"
#include "admin/unleased.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "client/service_process.hpp"
#include "faults/marking.hpp"
#include "inventory/compile.hpp"
#include "inventory/store.hpp"
#include "setup/snapshot.hpp"
#include "sys/command.hpp"
#include "sys/installed.hpp"
#include "sys/users.hpp"
#include "sys/warn.hpp"

namespace gpuslot::cli {

namespace {

void print_left_out(const Strings& gpus) {
  if (!gpus.empty()) print_line("The configuration leaves out:");
  for (const auto& gpu : gpus) print_line("  " + gpu);
}

}  // namespace

int setup() {
  const SetupResult result = set_up_host();
  const std::size_t count = without_vfio(result.inventory).slots.size();
  const std::size_t for_machines = result.inventory.slots.size() - count;
  const auto slots = [](std::size_t number) { return fmt::format("{} slot{} ready", number, number == 1 ? "" : "s"); };
  if (result.inventory.slots.empty()) print_line("No GPU to hand out; no CDI spec written.");
  if (count > 0)
    print_line(fmt::format("{}: podman run --device {}=any IMAGE", slots(count), result.inventory.settings.kind));
  if (for_machines > 0)
    print_line(slots(for_machines) + " for virtual machines: autopkgtest PKG -- qemu+gpuslot IMAGE");
  print_left_out(left_out_gpus(result.inventory));
  warn_on_error(try_out_probes);
  return result.stored ? 0 : 1;
}

int check_setup(const std::string& config_file) {
  const Preview preview = preview_setup(config_file);
  for (const auto& warning : preview.warnings) warn("warning: " + warning);
  print_line(preview.changes.empty() ? "setup would change nothing." : "setup would:");
  for (const auto& change : preview.changes) print_line("  " + change);
  print_left_out(preview.left_out);
  return 0;
}

void admit() {
  require_root("admit");
  await_schedulers_scope();
  with_operator_lock([] { admit_exceptions(load_inventory()); });
}

int service() { execute({installed_helper(service_program)}); }

void snapshot(const std::string& output) {
  require_no_fence("snapshot");
  print_to(output, snapshot_text(capture(LiveFiles())));
}

}  // namespace gpuslot::cli
