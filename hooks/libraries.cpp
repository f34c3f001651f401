#include "hooks/libraries.hpp"

#include "client/connection.hpp"
#include "hardware/driver_files.hpp"
#include "inventory/request.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

bool lacks_libraries(const Gpu& gpu) { return container_obstacle(LiveFiles(), gpu).has_value(); }

}  // namespace

void require_libraries(const Inventory& inventory, const Selection& gpus) {
  for (const std::size_t index : gpus) {
    const Gpu& gpu = inventory.gpus[index];
    const auto obstacle = container_obstacle(LiveFiles(), gpu);
    if (!obstacle) continue;
    // `setup` has not recorded this mismatch yet, and may be able to mend it.
    if (gpu.driver_files->mismatch.empty())
      attempt("ask for `setup`", [] { Connection().call(request::Sync{.wants_setup = true}, {}, time_for_restart); });
    throw Error(fmt::format("a container could not use {}, as {}", inventory.describe({index}), obstacle->what),
                obstacle->fix);
  }
}

void foresee_libraries(const Inventory& inventory, const Strings& requests) {
  const auto demand = if_possible([&] { return resolve_widely(inventory, requests); });
  const Selection candidates = demand ? demand->candidates(inventory) : Selection{};
  if (std::ranges::all_of(candidates, [&](std::size_t gpu) { return lacks_libraries(inventory.gpus[gpu]); }))
    require_libraries(inventory, candidates);
}

void drop_lost_libraries(Json& config, const Inventory& inventory) {
  // The GPUs of one vendor have the same files.
  Strings seen;
  for (const Gpu& gpu : inventory.gpus) {
    if (!gpu.driver_files || contains(seen, gpu.vendor)) continue;
    seen.push_back(gpu.vendor);
    if (!lacks_libraries(gpu)) continue;
    // podman has already checked that the sources of the container's own volumes exist, so none of those is dropped.
    std::erase_if(config["mounts"].get_ref<Json::array_t&>(), [](const Json& mount) {
      const std::string source = text_member(mount, "source");
      return source.starts_with('/') && access(source.c_str(), F_OK) < 0 && errno == ENOENT;
    });
  }
}

}  // namespace gpuslot
