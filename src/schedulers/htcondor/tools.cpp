#include "schedulers/htcondor/htcondor.hpp"
#include "sys/file.hpp"
#include "sys/installed.hpp"

namespace gpuslot::htcondor {
namespace {

std::string export_text(const Inventory& inventory, const OptionValues& options, Strings& warnings) {
  if (!options.contains("--config")) return inventory_ad(inventory, warnings);
  return configuration(inventory, real_path("/proc/self/exe").value_or("gpuslot"), installed_helper("htcondor-job"));
}

/// Reports each exported configuration that lacks overwrite_knob, as that of release 0.2 does.
void examine(const Inventory& /*inventory*/, Findings& findings) {
  const std::string directory = "/etc/condor/config.d/";
  for (const auto& name : list_directory(directory)) {
    const std::string text = read_attribute(directory + name).value_or("");
    if (!text.starts_with("# From: gpuslot export htcondor") || text.find(overwrite_knob) != std::string::npos)
      continue;
    findings.push_back(
        {fmt::format("{}{} lacks {} = false, without which HTCondor 24.0.14 and later hide an AMD GPU from its job",
                     directory, name, overwrite_knob),
         fmt::format("sudo gpuslot export htcondor --config --output {} && sudo condor_reconfig",
                     shell_word(directory + name))});
  }
}

}  // namespace

SchedulerTools tools() {
  return {
      .name = "htcondor",
      .export_command = {"Print the inventory for the startd",
                         {{"--config", nullptr, "Print the configuration that makes HTCondor use it"}}},
      .export_text = export_text,
      .sync_command = {"Take GPUs away and give them back, by reconfig",
                       {{"--watch", nullptr, "Keep doing so"},
                        {"--output,-o", "FILE", "The file to keep the list in; by default, one in LOCAL_CONFIG_DIR"}}},
      .sync = sync,
      .examine = examine};
}

}  // namespace gpuslot::htcondor
