#include "leases/drained.hpp"

#include <nlohmann/json.hpp>

#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/json.hpp"
#include "sys/lists.hpp"
#include "sys/paths.hpp"

namespace gpuslot {
namespace {

constexpr int drained_format = 1;

}  // namespace

Selection drained_gpus(const Inventory& inventory) {
  const auto text = read_file(paths::drained, mebibyte);
  if (!text) return {};
  try {
    const Json json = parse_stored(*text, paths::drained, drained_format);
    if (json.at("all") == true) return inventory.offered();
    return inventory.find(
        mapped(json.at("gpus"), [](const Json& id) { return GpuId::parse(id.get<std::string>()).value(); }));
  } catch (const std::exception&) {
    return inventory.offered();  // until `resume` writes it again
  }
}

void set_drained(const Inventory& inventory, const std::optional<Selection>& gpus, bool drained) {
  const bool was_all = read_file(paths::drained, mebibyte).value_or("").find("\"all\":true") != std::string::npos;
  Selection now = gpus ? drained_gpus(inventory) : Selection{};
  for (const std::size_t gpu : gpus.value_or(Selection{})) drained ? add_once(now, gpu) : void(std::erase(now, gpu));
  // Replaced and never removed, since that is what wakes the waiters.
  replace_file(paths::drained,
               dump_json({{"format", drained_format},
                          {"all", drained && (!gpus || was_all)},
                          {"gpus", mapped(now, [&](std::size_t gpu) { return inventory.gpus[gpu].id.str(); })}}));
}

}  // namespace gpuslot
