#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "export/htcondor.hpp"
#include "export/slurm.hpp"
#include "export/slurm_files.hpp"
#include "setup/host.hpp"
#include "setup/installation.hpp"
#include "sys/file.hpp"

namespace gpuslot::cli {
namespace {

void warn(const Strings& warnings) {
  for (const auto& warning : warnings) tell("warning: " + warning);
}

/// The startd reads its inventory only once, so a broken configuration does not cost it the GPUs.
Inventory current_inventory() {
  HostPlan plan = plan_this_host();
  if (!plan.usable) throw Error(plan.config_error);
  if (!plan.config_error.empty()) warn({plan.config_error + ". Using the last good configuration"});
  warn(plan.compiled.warnings);
  return std::move(plan.compiled.inventory);
}

std::string lines(const Strings& texts, const std::string& prefix = "") {
  return prefix + join(texts, "\n" + prefix) + "\n";
}

}  // namespace

int export_slurm(const std::string& node, const std::string& file, const std::string& output) {
  if (!is_made_of(node, "_-.")) throw Error(quote(node) + " is not the name of one node", Exit::usage);
  const slurm::Export made = slurm::export_inventory(current_inventory(), LiveFiles(),
                                                     node.empty() ? slurm::short_hostname() : node, !node.empty());
  warn(made.warnings);
  const std::string gres = "# From: gpuslot export slurm. It goes with these lines in slurm.conf:\n" +
                           lines(made.slurm, "#   ") + "# and in cgroup.conf:\n" + lines(made.cgroup, "#   ") + "\n" +
                           lines(made.gres);
  print_to(output, file == "slurm.conf" ? lines(made.slurm) : file == "cgroup.conf" ? lines(made.cgroup) : gres);
  return 0;
}

int export_htcondor(bool config, const std::string& output) {
  const Inventory inventory = current_inventory();
  Strings warnings;
  print_to(output, config ? htcondor::configuration(inventory, real_path("/proc/self/exe").value_or("gpuslot"),
                                                    installed_helper("htcondor-job"))
                          : htcondor::inventory_ad(inventory, warnings));
  warn(warnings);
  return 0;
}

}  // namespace gpuslot::cli
