#include "admin/leave_fence.hpp"

#include "confine/cgroup.hpp"
#include "confine/guard.hpp"
#include "inventory/host_variables.hpp"
#include "inventory/store.hpp"
#include "sys/error.hpp"

namespace gpuslot {

std::optional<Inventory> inventory_behind_fence() {
  auto stored = load_inventory_if_any();
  return stored && (is_guarded() || std::ranges::any_of(stored->gpus, is_hidden)) ? stored : std::nullopt;
}

void require_no_fence(const std::string& command) {
  pass_guard();
  if (is_guarded())
    throw Error("under 'unleased: deny' only root can look at the GPUs that it has no lease on",
                "sudo gpuslot " + command);
  if (inventory_behind_fence())
    throw Error("a fence hides some of the host's GPUs from this process",
                fmt::format("run gpuslot {} outside any job", command));
}

void leave_fence(const std::string& command) {
  const auto is_behind_fence = [] {
    return std::ranges::any_of(load_inventory_if_any().value_or(Inventory{}).gpus, is_hidden);
  };
  std::string path = host_has_cgroup_v2() ? cgroup_path_of(getpid(), "") : "/";
  while (path.size() > 1 && (path.find(paths::job_cgroup) != std::string::npos || is_behind_fence())) {
    path = dirname(path);
    write_to_cgroup(path, "cgroup.procs", "0");
  }
  require_no_fence(command);
}

}  // namespace gpuslot
