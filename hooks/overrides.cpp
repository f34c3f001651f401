#include "hooks/rewrite.hpp"
#include "inventory/access.hpp"
#include "inventory/request.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

bool lists_gpus(const std::string& name) {
  return std::ranges::any_of(vendors(), [&](const Vendor& vendor) { return contains(vendor.list_variables, name); });
}

/// A runtime stops at the first entry that it does not have, and a fenced container counts its GPUs from 0.
bool may_hide_a_gpu(const std::string& value, std::size_t count) {
  return !(value + ",").starts_with(first_indices(count) + ",");
}

}  // namespace

Strings variables_from_spec(const Acquired& held) {
  const Inventory& inventory = held.inventory;
  const Environment lists = longest_lists(inventory);
  Strings entries;
  for (const auto& request : held.lease.needs.requests) {
    const Demand demand = resolve_widely(inventory, {request});
    for (const auto& [name, value] :
         advance_variables(inventory, demand.candidates(inventory), demand.is_certain(), lists)) {
      entries.push_back(fmt::format("{}={}", name, value));
    }
  }
  return entries;
}

Strings override_warnings(const Acquired& held, const ContainerConfig& config) {
  const Environment exact = variables(held.inventory, held.gpus, container_reach(held.inventory));
  const Strings from_spec = variables_from_spec(held);
  Strings warnings;
  for (const auto& [name, given] : config.env_entries) {
    const auto ours = exact.find(name);
    const std::string entry = fmt::format("{}={}", name, given);
    // Images set the toolkit's variable to "all" as a matter of course.
    const bool is_routine = name.starts_with("GPUSLOT_") || (given == "all" && !lists_gpus(name));
    if (ours == exact.end() || ours->second == given || is_routine || contains(from_spec, entry)) continue;
    const bool hides = lists_gpus(name) && may_hide_a_gpu(given, held.gpus.size());
    if (lists_gpus(name) && !hides && container_reach(held.inventory) == Reach::fenced && !ours->second)
      continue;  // it changed nothing
    std::string warning = fmt::format("{} from the image or the command line is {}", quote(entry.substr(0, 200)),
                                      ours->second ? "replaced by " + quote(*ours->second) : "dropped");
    if (hides) {
      warning += fmt::format(
          ". `podman exec` still gets it, and may not see a leased GPU. Fix: remove it, or pass --unsetenv={}", name);
    }
    add_once(warnings, warning);
  }
  return warnings;
}

}  // namespace gpuslot
