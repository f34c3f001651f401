#include "policy/condition.hpp"

#include <utility>

namespace gpuslot {

Inventory as_observed(Inventory inventory, const Conditions& conditions) {
  for (std::size_t index = 0; index < conditions.size(); ++index) {
    if (!conditions[index].left_its_driver) continue;
    const Gpu left = std::exchange(inventory.gpus[index], as_missing(inventory.gpus[index]));
    for (Gpu& gpu : inventory.gpus) {
      if (left.host_index && gpu.vendor == left.vendor && gpu.host_index > left.host_index) --*gpu.host_index;
    }
  }
  for (std::size_t index = 0; index < conditions.size(); ++index) {
    if (conditions[index].host_index) inventory.gpus[index].host_index = conditions[index].host_index;
  }
  return inventory;
}

}  // namespace gpuslot
