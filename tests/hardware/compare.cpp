#include "compare.hpp"

#include <cmath>

#include "claim.hpp"
#include "observe/readings.hpp"
#include "sys/file.hpp"
#include "sys/lists.hpp"
#include "their_tools.hpp"

namespace gpuslot::suite {
namespace {

class Comparison {
 public:
  void text(const char* name, const std::string& ours, const std::string& theirs) {
    if (theirs.empty()) return;
    if (lower(ours) == lower(theirs)) {
      note(name);
    } else {
      differ(name, quote(ours), quote(theirs));
    }
  }

  void number(const char* name, std::optional<double> ours, std::optional<double> theirs, double margin, double unit,
              const char* unit_name) {
    const auto show = [&](double value) { return fmt::format("{:.0f} {}", value / unit, unit_name); };
    if (!theirs) return;
    const bool agree = ours.has_value() && std::abs(*ours - *theirs) <= margin;
    if (agree) {
      note(name);
    } else {
      differ(name, ours ? show(*ours) : "not known", show(*theirs));
    }
  }

  void note(const char* name) { agreed_.emplace_back(name); }

  [[nodiscard]] Conclusion conclusion() const {
    if (!differences_.empty()) return {Outcome::failed, join(differences_, "; ")};
    return {Outcome::passed, "agrees on " + join(agreed_, ", ")};
  }

 private:
  void differ(const char* name, const std::string& ours, const std::string& theirs) {
    differences_.push_back(fmt::format("the {} is {} for gpuslot and {} for the tool", name, ours, theirs));
  }

  Strings agreed_;
  Strings differences_;
};

/// A tool may give a partition's number in the place of the function.
bool is_same_card(const TheirTool& tool, const Gpu& ours, const TheirGpu& theirs) {
  if (ours.vendor != tool.vendor || !ours.id.pci) return false;
  PciAddress address = theirs.address;
  if (!tool.knows_domains) address.domain = ours.id.pci->domain;
  if (ours.id.partition) address.function = ours.id.pci->function;
  return address == ours.id.pci;
}

Conclusion compare(const Gpu& gpu, const Reading& ours, const TheirGpu& their_gpu, bool is_idle) {
  const Reading& theirs = their_gpu.reading;
  Comparison comparison;
  comparison.note("address");
  comparison.text("architecture", gpu.arch, their_gpu.arch);
  // Of a partition, some tools describe the part and some the card.
  if (gpu.id.partition) return comparison.conclusion();
  if (!gpu.uuid.empty()) comparison.text("UUID", gpu.uuid, their_gpu.uuid);
  const double margin = theirs.memory_total.value_or(0) / 50 + mebibyte;
  if (gpu.vram != 0 && gpu.kind != GpuKind::integrated)
    comparison.number("size", static_cast<double>(gpu.vram), theirs.memory_total, margin, mebibyte, "MiB");
  if (read_attribute(gpu.sysfs + "/power/runtime_status") == "suspended") return comparison.conclusion();
  comparison.number("temperature", ours.celsius, theirs.celsius, 5, 1, "C");
  // Newer tools add the host's memory to an integrated GPU's.
  if (gpu.kind == GpuKind::integrated) return comparison.conclusion();
  comparison.number("total memory", ours.memory_total, theirs.memory_total, margin, mebibyte, "MiB");
  if (!is_idle) return comparison.conclusion();
  comparison.number("used memory", ours.memory_used, theirs.memory_used, 128.0 * mebibyte, mebibyte, "MiB");
  comparison.number("load", ours.busy, theirs.busy, 0.25, 0.01, "%");
  return comparison.conclusion();
}

/// By the GPU's id.
std::map<std::string, Conclusion> compare_once(const TheirTool& tool, const Inventory& inventory,
                                               const Selection& idle) {
  const std::vector<TheirGpu> listed = tool.ask();
  Readings readings = take_readings(inventory);
  std::map<std::string, Conclusion> conclusions;
  for (const TheirGpu& theirs : listed) {
    const auto is_usable = [&](const Gpu& gpu) {
      return is_same_card(tool, gpu, theirs) && !(tool.opens_gpus && gpu.missing && !gpu.problem);
    };
    if (std::ranges::none_of(inventory.gpus, is_usable))
      conclusions[theirs.address.str()] = {Outcome::failed, "the tool lists it, and gpuslot does not offer it"};
  }
  for (std::size_t index = 0; index < inventory.gpus.size(); ++index) {
    const Gpu& gpu = inventory.gpus[index];
    if (gpu.vendor != tool.vendor || !gpu.host_index || !why_out_of_reach(gpu).empty()) continue;
    Conclusion& conclusion = conclusions[gpu.id.card().str()] = {Outcome::failed, "the tool does not list it"};
    // Without their domains, several cards can have one address.
    for (const TheirGpu& theirs : listed) {
      if (conclusion.outcome == Outcome::failed && is_same_card(tool, gpu, theirs))
        conclusion = compare(gpu, readings[gpu.id.card()], theirs, contains(idle, index));
    }
  }
  return conclusions;
}

/// The two look at different moments, so a difference counts only if it stays.
void compare_with(const TheirTool& tool, const Inventory& inventory, const Selection& idle, Report& report) {
  auto conclusions = compare_once(tool, inventory, idle);
  const auto has_failed = [](const auto& each) { return each.second.outcome == Outcome::failed; };
  for (int again = 0; again < 2 && std::ranges::any_of(conclusions, has_failed); ++again) {
    for (auto& each : compare_once(tool, inventory, idle)) {
      if (!has_failed(each)) conclusions[each.first] = each.second;
    }
  }
  for (const auto& [gpu, conclusion] : conclusions) report.add(tool.name, gpu, conclusion);
}

}  // namespace

void compare_with_their_tools(const Inventory& inventory, const Selection& idle, Report& report) {
  Strings asked;
  for (const TheirTool& tool : their_tools()) {
    if (!is_on_path(tool.name)) continue;
    asked.push_back(tool.vendor);
    try {
      compare_with(tool, inventory, idle, report);
    } catch (const Error& error) {
      if (std::ranges::count(inventory.gpus, tool.vendor, &Gpu::vendor) > 0)
        report.add(tool.name, "", {Outcome::not_run, fmt::format("the tool has failed: {}", error.what())});
    }
  }
  for (const Gpu& gpu : inventory.gpus) {
    if (!contains(asked, gpu.vendor) && !gpu.missing)
      report.add("vendor tool", gpu.id.card().str(), {Outcome::not_run, "none that the suite knows is installed"});
  }
}

}  // namespace gpuslot::suite
