#include "inventory/access.hpp"
#include "inventory/compile.hpp"
#include "sys/error.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

/// Returns the slot's selector variables, or none if they cannot be worked out, as where no job can have the slot
/// outside a container.
Environment selectors_or_none(const Inventory& inventory, const Slot& slot, Reach reach) {
  return attempt("work out a slot's variables", [&] { return selector_variables(inventory, slot.gpus, reach); })
      .value_or(Environment{});
}

void warn_of_env(const Inventory& inventory, Strings& warnings) {
  for (const Slot& slot : inventory.slots) {
    if (slot.env.empty()) continue;
    Environment in_container = selectors_or_none(inventory, slot, container_reach(inventory));
    Environment on_host = selectors_or_none(inventory, slot, Reach::host);
    for (const auto& [name, value] : slot.env) {
      const bool inside = in_container[name].has_value();
      const bool outside = on_host[name].has_value();
      if (!value || (!inside && !outside)) continue;
      const char* where = "";
      if (inside != outside) where = inside ? " in a container" : " outside a container";
      add_once(warnings,
               fmt::format("{} in 'env' has no effect{}, as gpuslot sets it to match the lease; see 'selectors'", name,
                           where));
    }
  }
}

}  // namespace

Findings gpu_problems(const Inventory& inventory) {
  Findings problems;
  for (std::size_t index = 0; index < inventory.gpus.size(); ++index) {
    const Gpu& gpu = inventory.gpus[index];
    if (!gpu.problem || (gpu.missing && inventory.slots_of({index}).empty())) continue;
    problems.push_back({fmt::format("{} is not handed out: {}", gpu.id.str(), gpu.problem->what), gpu.problem->fix});
  }
  return problems;
}

Strings left_out_gpus(const Inventory& inventory) {
  const Selection offered = inventory.offered();
  Strings names;
  for (std::size_t index = 0; index < inventory.gpus.size(); ++index) {
    const Gpu& gpu = inventory.gpus[index];
    if (gpu.missing || gpu.problem || contains(offered, index)) continue;
    const std::string id = (overlap(inventory.find({gpu.id.card()}), offered) ? gpu.id : gpu.id.card()).str();
    add_once(names, gpu.model.empty() ? id : fmt::format("{} ({})", id, gpu.model));
  }
  return names;
}

Strings inventory_warnings(const Inventory& inventory) {
  Strings warnings = mapped(gpu_problems(inventory), [](const Finding& problem) { return problem.what; });
  Selection unknown = inventory.offered();
  std::erase_if(unknown, [&](std::size_t index) {
    const Gpu& gpu = inventory.gpus[index];
    return gpu.kind != GpuKind::unknown || gpu.npu || gpu.missing;
  });
  if (!unknown.empty() && std::ranges::count(inventory.pools, "any", &NamedPool::name) == 0) {
    warnings.push_back(fmt::format(
        "sysfs does not tell whether these are integrated, so `any` has them only where no GPU is known to be "
        "discrete; ask by name, or configure the pool 'any': {}",
        inventory.describe(unknown)));
  }
  warn_of_env(inventory, warnings);
  return warnings;
}

}  // namespace gpuslot
