#include "admin/leave_fence.hpp"
#include "cdi/installed.hpp"
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "doctor/examine.hpp"
#include "setup/host.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"
#include "sys/warn.hpp"
#include "sys/yaml.hpp"

namespace gpuslot::cli {

void cdi_generate(const std::string& output, std::string format) {
  const HostPlan plan = plan_this_host();
  if (plan.is_stored) require_no_fence("cdi generate");
  if (!plan.config_error.empty()) throw Error(plan.config_error);
  for (const auto& warning : plan.compiled.warnings) warn("warning: " + warning);
  if (format.empty()) format = output.ends_with(".yaml") || output.ends_with(".yml") ? "yaml" : "json";
  const Json spec = cdi_spec(plan.compiled.inventory, spec_files());
  print_to(output, format == "yaml" ? dump_yaml(spec) : dump_json(spec, 2));
}

int cdi_check(const Strings& files) {
  int code = 0;
  const auto checked = files.empty() ? check_installed_specs() : mapped(files, check_spec_file);
  for (const CheckedFile& file : checked) {
    const auto say = [&](const std::string& text) { print_line(fmt::format("{}: {}", file.path, text)); };
    for (const auto& problem : file.verdict.problems) say(problem);
    for (const auto& note : file.verdict.notes) say("note: " + note);
    if (!file.verdict.problems.empty()) {
      code = 1;
    } else {
      say(fmt::format("ok, {} devices of {}", file.devices.size(), file.kind));
    }
  }
  if (!files.empty()) return code;
  if (const auto finding = stale_setup(plan_this_host())) throw Error(finding->what, finding->fix);
  if (checked.empty()) print("There is no CDI spec, and no GPU that needs one.\n");
  return code;
}

}  // namespace gpuslot::cli
