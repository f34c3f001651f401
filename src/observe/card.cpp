#include "observe/card.hpp"

#include "sys/file.hpp"

namespace gpuslot {
namespace {

Condition faulty(State state, std::string reason) { return {state, std::move(reason), true}; }
Condition left_its_driver(std::string reason) { return {State::missing, std::move(reason), true, true}; }

/// A virtual function has ones for its vendor and device, so it takes the next four bytes too.
bool answers_all_ones(const Gpu& gpu) {
  // Not the whole file: each word is a cycle on the bus.
  const Fd config(open((gpu.sysfs + "/config").c_str(), O_RDONLY | O_CLOEXEC));
  std::uint64_t header = 0;
  return config && read(config.get(), &header, sizeof header) == sizeof header && header == ~std::uint64_t{0};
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

}  // namespace gpuslot
