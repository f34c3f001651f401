#include "doctor/spec.hpp"
#include "sys/paths.hpp"

namespace gpuslot {

Findings examine() {
  Findings findings;
  // One unreadable file must not hide the other findings.
  const auto attempt = [&](const std::function<void()>& step) {
    try {
      step();
    } catch (const Error& error) {
      const std::string_view message = error.what();
      const std::size_t fix = message.find(". Fix: ");
      findings.push_back({std::string(message.substr(0, fix)),
                          fix == std::string::npos ? "sudo gpuslot setup" : std::string(message.substr(fix + 7))});
    }
  };
  HostPlan plan;
  attempt([&] {
    plan = plan_this_host();
    if (!plan.config_error.empty()) {
      findings.push_back({plan.config_error, "sudoedit " + std::string(paths::config) + " && sudo gpuslot setup"});
    }
    if (plan.compiled.inventory.slots.empty()) findings.push_back({"this host has no slots", "gpuslot list", false});
    examine_specs(plan, findings);
  });
  attempt([&] { examine_account(plan.compiled.inventory, findings); });
  attempt([&] { examine_engine(plan.compiled.inventory, findings); });
  attempt([&] { examine_nvidia(plan, findings); });
  attempt([&] { examine_slurm(plan.compiled.inventory, findings); });
  attempt([&] { examine_jobs(findings); });
  return findings;
}

}  // namespace gpuslot
