#include "observe/card.hpp"

#include <algorithm>
#include <ctime>

#include "hardware/discovery.hpp"
#include "hardware/vendor.hpp"
#include "sys/file.hpp"
#include "sys/paths.hpp"

namespace gpuslot {
namespace {

Condition faulty(State state, std::string reason) { return {state, std::move(reason), true}; }
Condition left_its_driver(std::string reason) { return {State::missing, std::move(reason), true, true}; }

/// Returns whether the card's configuration space reads as all ones, as it does once the card has fallen off the bus. A
/// sound virtual function has ones for its vendor and device, so the next four bytes must be ones too.
bool answers_all_ones(const Gpu& gpu) {
  // Only the first eight bytes are read, since each word costs a cycle on the bus.
  const Fd config(open((gpu.sysfs + "/config").c_str(), O_RDONLY | O_CLOEXEC));
  std::uint64_t header = 0;
  return config && read(config.get(), &header, sizeof header) == sizeof header && header == ~std::uint64_t{0};
}

bool is_the_same(const Gpu& now, const Gpu& before) {
  return now.id == before.id && now.render == before.render && now.driver_id == before.driver_id &&
         now.host_index.has_value() == before.host_index.has_value();
}

/// Finds which of a vendor's cards have changed, where its driver says only that some have.
void compare_with_discovery(const Inventory& inventory, const Vendor& vendor, Conditions& conditions) {
  Inventory now;
  now.gpus = discover(LiveFiles()).gpus;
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

Condition check_card(const Gpu& gpu) {
  if (gpu.problem) return faulty(State::missing, gpu.problem->what);
  if (gpu.missing) return {State::missing, "not found when gpuslot setup last ran"};
  // A node that is no longer this card's may be another card's by now.
  const bool has_render = gpu.id.partition.value_or(0) > 0 || !gpu.render ||
                          exists(fmt::format("{}/drm/{}", gpu.sysfs, basename(gpu.render->path)));
  if (!has_render || (!gpu.presence_file.empty() && !exists(gpu.presence_file)) || !exists(gpu.sysfs + "/driver")) {
    if (!exists(gpu.sysfs)) return left_its_driver("gone from the bus");
    if (!exists(gpu.sysfs + "/driver")) return left_its_driver("no driver is bound to it");
    return faulty(State::missing, "its nodes have changed since gpuslot setup last ran");
  }
  const std::string power = read_attribute(gpu.sysfs + "/power/runtime_status").value_or("");
  if (power == "error") return faulty(State::unhealthy, "runtime power management has failed");
  // Reading the configuration space would wake a card that sleeps.
  const bool awake = power == "active" || power == "unsupported";
  if (awake && gpu.id.pci && answers_all_ones(gpu)) return faulty(State::unhealthy, "it has fallen off the bus");
  return {};
}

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

}  // namespace gpuslot
