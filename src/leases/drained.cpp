#include "leases/drained.hpp"

#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"
#include "sys/paths.hpp"

namespace gpuslot {
namespace {

constexpr int drained_format = 1;

}  // namespace

Selection drained_gpus(const Inventory& inventory) {
  if (!exists(paths::drained)) return {};
  const auto named = attempt([] { return load_stored(paths::drained, drained_format); }).value_or(Json());
  const auto gpus = attempt([&] { return named.at("gpus").get<std::vector<GpuId>>(); });
  // A damaged file closes them all, until `resume` writes it again.
  return gpus && member(named, "all") == false ? inventory.find(*gpus) : inventory.offered();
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
