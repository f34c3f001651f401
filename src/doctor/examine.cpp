#include "doctor/examine.hpp"

#include "hardware/vendor_tools.hpp"
#include "inventory/host_variables.hpp"
#include "schedulers/device_policy.hpp"
#include "schedulers/scheduler_tools.hpp"
#include "sys/error.hpp"
#include "sys/paths.hpp"

namespace gpuslot {

Findings examine() {
  Findings findings;
  // One unreadable file must not hide the other findings.
  const auto try_step = [&](const std::function<void()>& step) {
    try {
      step();
    } catch (const Error& error) {
      findings.push_back({error.cause(), error.fix().empty() ? "sudo gpuslot setup" : error.fix()});
    }
  };
  HostPlan plan;
  try_step([&] {
    plan = plan_this_host();
    if (!plan.config_error.empty()) findings.push_back({plan.config_error, config_fix});
    if (auto closed = closed_by_unit(plan.compiled.inventory, plan.compiled.inventory.offered())) {
      findings.push_back(std::move(*closed));
    } else if (plan.is_stored && is_guarded()) {
      findings.push_back({"under 'unleased: deny' only root can compare the GPUs with what `setup` last found",
                          "sudo gpuslot doctor", false});
    } else if (plan.is_stored) {
      findings.push_back(
          {"a fence hides some GPUs from this process, so they and the configuration are not examined; outside any "
           "job, run",
           "gpuslot doctor", false});
    }
    if (plan.compiled.inventory.slots.empty()) findings.push_back({"this host has no slots", "gpuslot list", false});
    examine_specs(plan, findings);
  });
  try_step([&] { examine_slots(findings); });
  const Inventory& inventory = plan.compiled.inventory;
  const Inventory for_containers = without_vfio(inventory);
  try_step([&] { examine_account(for_containers, findings); });
  if (!for_containers.slots.empty() || inventory.slots.empty())
    try_step([&] { examine_engine(for_containers, findings); });
  if (!plan.is_stored) try_step([&] { examine_vfio(inventory, findings); });
  try_step([&] { examine_gpus(inventory, findings); });
  try_step([&] { examine_health(inventory, findings); });
  try_step([&] {
    if (inventory.settings.deny_unleased) {
      examine_guard(inventory, findings);
    } else {
      examine_bypasses(for_containers, findings);
    }
  });
  const HealthSettings& health = inventory.settings.health;
  const UseQuery in_slots{inventory.gpus, inventory.offered(), health.foreign_memory};
  for (const VendorTools& vendor : vendor_tools()) {
    if (!plan.is_stored) try_step([&] { vendor.examine(in_slots, health.foreign, findings); });
  }
  for (const SchedulerTools& scheduler : scheduler_tools()) try_step([&] { scheduler.examine(inventory, findings); });
  try_step([&] { examine_jobs(findings); });
  return findings;
}

}  // namespace gpuslot
