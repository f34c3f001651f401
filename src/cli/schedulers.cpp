// `export`, for each scheduler.
#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "setup/host.hpp"
#include "sys/warn.hpp"

namespace gpuslot::cli {

void export_to(const SchedulerTools& scheduler, const OptionValues& options, const std::string& output) {
  Strings warnings;
  const auto show_warnings = [&] {
    for (const auto& warning : warnings) warn("warning: " + warning);
    warnings.clear();
  };
  const Inventory inventory = inventory_to_export(warnings);
  show_warnings();
  const std::string text = scheduler.export_text(inventory, options, warnings);
  show_warnings();
  print_to(output, text);
}

}  // namespace gpuslot::cli
