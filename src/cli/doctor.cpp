#include <algorithm>

#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "doctor/examine.hpp"
#include "leases/log.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"

namespace gpuslot::cli {
namespace {

Json finding_json(const Finding& finding) {
  return {
      {"severity", finding.blocks ? "problem" : "note"}, {"what", finding.what}, {"fix", text_or_null(finding.fix)}};
}

void print_finding(const Finding& finding) {
  print(finding.blocks ? paint("problem", Colour::red) : paint("note", Colour::yellow));
  // The lines after the first are a command's output.
  const char* start = ": ";
  for (const auto& line : split(finding.what, '\n')) {
    print(fmt::format("{}{}\n", start, printable(line)));
    start = "  | ";
  }
  if (!finding.fix.empty()) print(fmt::format("  fix: {}\n", printable(finding.fix)));
}

}  // namespace

int doctor(bool json) {
  const std::vector<Event> refusals = find_events({.events = {"refused"}, .last = 1});
  if (!json) print(fmt::format("Last refusal: {}\n\n", refusals.empty() ? "none" : printable(event_text(refusals[0]))));
  Findings findings = examine();
  std::ranges::stable_sort(findings, std::greater(), &Finding::blocks);
  const bool is_well = std::ranges::none_of(findings, &Finding::blocks);
  if (json) {
    print(dump_json({{"ok", is_well},
                     {"findings", mapped(findings, finding_json)},
                     {"last_refusal", refusals.empty() ? Json() : event_json(refusals[0])}},
                    2));
  } else {
    std::ranges::for_each(findings, print_finding);
    if (is_well) print("No problem found.\n");
  }
  return is_well ? 0 : 1;
}

}  // namespace gpuslot::cli
