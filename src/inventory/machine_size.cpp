#include "inventory/machine_size.hpp"

#include <unistd.h>

#include "inventory/access.hpp"

namespace gpuslot {

MachineSize machine_size(const Inventory& inventory, const Selection& gpus) {
  const Limits given = limits(inventory, gpus);
  const std::size_t held = inventory.slots_of(gpus).size();
  const std::size_t all =
      std::max({inventory.slots.size() - without_vfio(inventory).slots.size(), held, std::size_t{1}});
  const auto share = [&](std::uint64_t total) { return total * 3 / 4 * held / all; };
  const auto of_host = [](int name) { return static_cast<std::uint64_t>(sysconf(name)); };
  return {given.cpus.empty() ? std::max<std::size_t>(share(of_host(_SC_NPROCESSORS_ONLN)), 1) : given.cpus.size(),
          given.memory == 0 ? share(of_host(_SC_PHYS_PAGES) * of_host(_SC_PAGESIZE)) : given.memory};
}

}  // namespace gpuslot
