#include "cdi/installed.hpp"
#include "doctor/examine.hpp"
#include "inventory/store.hpp"
#include "sys/file.hpp"
#include "sys/paths.hpp"

namespace gpuslot {

std::optional<Finding> stale_setup(const HostPlan& plan) {
  if (plan.is_stored) return std::nullopt;
  const Inventory& inventory = plan.compiled.inventory;
  const std::string fix = "sudo gpuslot setup";
  const std::string spec = read_file(paths::cdi_spec, 16 * mebibyte).value_or("");
  const auto stored = read_file(paths::inventory, 16 * mebibyte);
  if (!stored && inventory.slots.empty()) return std::nullopt;
  if (!stored) return Finding{"this host is not set up", fix};
  if (spec != installed_spec(inventory, spec_files())) {
    return Finding{std::string(paths::cdi_spec) +
                       (spec.empty() ? " is missing" : " is stale: it does not match today's GPUs and configuration"),
                   fix};
  }
  if (*stored != inventory_text(inventory))
    return Finding{"the GPUs or the configuration have changed since the last setup", fix};
  return std::nullopt;
}

void examine_specs(const HostPlan& plan, Findings& findings) {
  if (const auto stale = stale_setup(plan)) findings.push_back(*stale);
  for (const CheckedFile& file : check_installed_specs()) {
    if (file.path == paths::cdi_spec || file.kind != plan.compiled.inventory.settings.kind) continue;
    // A spec in /etc/cdi loses to gpuslot's own spec. So it misleads but does no harm, once `setup` has removed
    // gpuslot's link from that directory.
    const bool blocks = dirname(file.path) == dirname(paths::cdi_spec) || has_spec_link();
    if (!file.verdict.problems.empty()) {
      findings.push_back(
          {fmt::format("{}: {}", file.path, file.verdict.problems.back()), "sudo rm " + shell_word(file.path), blocks});
    }
  }
}

}  // namespace gpuslot
