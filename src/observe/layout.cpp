#include "observe/layout.hpp"

#include <algorithm>
#include <ctime>

#include "hardware/discovery.hpp"
#include "hardware/vendor.hpp"
#include "sys/file.hpp"
#include "sys/paths.hpp"

namespace gpuslot {
namespace {

bool is_the_same(const Gpu& now, const Gpu& before) {
  return now.id == before.id && now.render == before.render && now.driver_id == before.driver_id &&
         now.host_index.has_value() == before.host_index.has_value();
}

/// Finds which of a vendor's cards have changed, where its driver says only that some have.
void compare_with_discovery(const Inventory& inventory, const Vendor& vendor, Conditions& conditions) {
  const Inventory now{.gpus = discover(LiveFiles()).gpus};
  for (std::size_t index = 0; index < inventory.gpus.size(); ++index) {
    const Gpu& gpu = inventory.gpus[index];
    Condition& condition = conditions[index];
    if (gpu.vendor != vendor.name || gpu.npu || gpu.vfio) continue;
    condition.needs_setup = true;
    if (condition.state == State::missing) continue;
    const auto found = std::ranges::find_if(now.gpus, [&](const Gpu& each) { return is_the_same(each, gpu); });
    if (found != now.gpus.end() && partitions_of(now, gpu.id) == partitions_of(inventory, gpu.id)) {
      condition.host_index = found->host_index;
    } else {
      condition = split_another_way();
    }
  }
}

void check_each_card(const Inventory& inventory, const Vendor& vendor, Conditions& conditions) {
  std::map<GpuId, std::string> layouts;
  for (std::size_t index = 0; index < inventory.gpus.size(); ++index) {
    const Gpu& gpu = inventory.gpus[index];
    if (gpu.vendor != vendor.name || gpu.vfio || (gpu.missing && !gpu.problem)) continue;
    const auto [layout, is_new] = layouts.try_emplace(gpu.id.card());
    if (is_new) layout->second = vendor.read_layout(LiveFiles(), gpu);
    if (layout->second == gpu.layout) continue;
    // An instance has a presence file, and is not affected by the others on its card.
    if (!gpu.is_instance() && conditions[index].state != State::missing) conditions[index] = split_another_way();
    conditions[index].needs_setup = true;
  }
}

}  // namespace

Condition split_another_way() {
  return {.state = State::missing,
          .reason = "its partitions have changed since gpuslot setup last ran",
          .ends_silently = true,
          .needs_setup = true};
}

void check_layouts(const Inventory& inventory, Conditions& conditions) {
  const LiveFiles host;
  for (const Vendor& vendor : vendors()) {
    if (vendor.read_layout == nullptr) continue;
    if (!vendor.one_layout_for_all) {
      check_each_card(inventory, vendor, conditions);
      continue;
    }
    const auto first = std::ranges::find_if(
        inventory.gpus, [&](const Gpu& gpu) { return gpu.vendor == vendor.name && !gpu.layout.empty(); });
    if (first != inventory.gpus.end() && vendor.read_layout(host, *first) != first->layout)
      compare_with_discovery(inventory, vendor, conditions);
  }
}

bool needs_setup(const Conditions& conditions) { return std::ranges::any_of(conditions, &Condition::needs_setup); }

void ask_for_setup() {
  struct stat status {};
  if (stat(paths::setup_wanted, &status) < 0 || status.st_mtime == std::time(nullptr)) return;
  const Fd file(open(paths::setup_wanted, O_WRONLY | O_TRUNC | O_CLOEXEC));
}

}  // namespace gpuslot
