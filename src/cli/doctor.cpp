#include <algorithm>

#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "doctor/examine.hpp"
#include "leases/log.hpp"

namespace gpuslot::cli {

int doctor() {
  const std::vector<Event> events = read_history().events;
  const auto refusal =
      std::find_if(events.rbegin(), events.rend(), [](const Event& event) { return event.type == "refused"; });
  print(fmt::format("Last refusal: {}\n\n", refusal == events.rend() ? "none" : printable(event_text(*refusal))));
  int problems = 0;
  for (const Finding& finding : examine()) {
    problems += finding.blocks ? 1 : 0;
    print(fmt::format("{}: {}\n", finding.blocks ? paint("problem", Colour::red) : paint("note", Colour::yellow),
                      printable(finding.what)));
    if (!finding.fix.empty()) print(fmt::format("  fix: {}\n", printable(finding.fix)));
  }
  if (problems == 0) print("No problem found.\n");
  return problems == 0 ? 0 : 1;
}

}  // namespace gpuslot::cli
