#include "confine/guard.hpp"

#include "admin/unleased.hpp"
#include "confine/cgroup.hpp"
#include "confine/membership.hpp"
#include "confine/processes.hpp"
#include "doctor/examine.hpp"
#include "inventory/host_variables.hpp"
#include "leases/table.hpp"
#include "sys/file.hpp"
#include "sys/lists.hpp"
#include "sys/paths.hpp"
#include "sys/users.hpp"

namespace gpuslot {
namespace {

/// Reports the processes with no lease that already have a GPU open. The kernel asks the guard only when a node is
/// opened, so these processes can go on using the GPU.
void examine_earlier_openers(const Inventory& inventory, Findings& findings) {
  Strings files;
  for (const Node& node : guarded_nodes(inventory)) files.insert(files.end(), {node.path, paths::twin_of(node.path)});
  const Leases leases = live_leases();
  const Strings excepted = excepted_cgroups(inventory);
  for (const auto& name : list_directory("/proc")) {
    const pid_t pid = parse_number<pid_t>(name).value_or(0);
    if (pid == 0 || has_open(pid, files) != true) continue;
    if (std::ranges::any_of(leases, [&](const Lease& lease) { return runs_under(lease, pid); }) ||
        std::ranges::any_of(excepted, [&](const std::string& cgroup) { return is_in_cgroup(pid, "/" + cgroup); }))
      continue;
    findings.push_back(
        {fmt::format("process {} of {} has had a GPU open since before the guard, and can go on using it with no lease",
                     describe_process({pid}), user_name(owner_of("/proc/" + name).value_or(0))),
         fmt::format("sudo kill {}", pid), false});
  }
}

}  // namespace

void examine_guard(const Inventory& inventory, Findings& findings) {
  if (!is_guard_raised()) {
    findings.push_back({"'unleased: deny' is configured, but the guard is not in force", "sudo gpuslot setup"});
    return;
  }
  if (is_guarded()) {
    findings.push_back({"under 'unleased: deny' a program sees no GPU unless it has a lease, and this shell has none",
                        "gpuslot run -- COMMAND", false});
  }
  const Selection displays =
      without(inventory.offered(), [&](std::size_t gpu) { return !drives_a_display(inventory.gpus[gpu]); });
  if (!displays.empty())
    findings.push_back(
        {fmt::format("the guard leaves {} open to all, as a display is connected", inventory.describe(displays)), "",
         false});
  for (const auto& cgroup : inventory.settings.unleased_except) {
    if (!exists(cgroup_directory("/" + cgroup))) {
      findings.push_back(
          {fmt::format("unleased_except names {}, which does not exist now", quote(cgroup)), config_fix, false});
    } else if (is_real_root() && !is_admitted("/" + cgroup)) {
      findings.push_back(
          {fmt::format("the cgroup {} has been made anew, and the guard does not know it", quote(cgroup)),
           "sudo gpuslot admit"});
    }
  }
  examine_earlier_openers(inventory, findings);
}

}  // namespace gpuslot
