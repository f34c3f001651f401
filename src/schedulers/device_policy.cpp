#include "schedulers/device_policy.hpp"

#include <unistd.h>

#include "inventory/access.hpp"
#include "inventory/host_variables.hpp"
#include "schedulers/allocation.hpp"
#include "sys/file.hpp"
#include "sys/lists.hpp"
#include "sys/paths.hpp"
#include "sys/process.hpp"

namespace gpuslot {
namespace {

/// Returns text such as "its unit NAME.service", naming the innermost service or scope in the cgroup's path.
std::string unit_in(const std::string& cgroups) {
  std::string unit = "its unit";
  for (const auto& part : split(cgroups.substr(cgroups.rfind(':') + 1), '/')) {
    if (part.ends_with(".service") || part.ends_with(".scope")) unit = "its unit " + part;
  }
  return unit;
}

/// Returns whether a device filter other than the guard refuses this node. The guard lets a process ask whether a node
/// exists, and a closed policy does not.
bool is_closed(const std::string& path) {
  return is_guarded() ? access(path.c_str(), F_OK) < 0 && errno == EPERM : access_error(path) == EPERM;
}

}  // namespace

std::optional<Finding> closed_by_unit(const Inventory& inventory, const Selection& gpus) {
  const std::vector<Node> closed = without(container_nodes(as_fenced(inventory), gpus), [](const Node& node) {
    return !is_closed(node.path) && !is_closed(paths::twin_of(node.path));
  });
  const std::string cgroups = read_proc(getpid(), "cgroup").value_or("");
  if (closed.empty() || cgroups.find(paths::job_cgroup) != std::string::npos ||
      is_in_a_schedulers_job(lineage(getpid())))
    return std::nullopt;
  const std::string what = fmt::format("this process cannot open {}, as {} has", closed.front().path, unit_in(cgroups));
  const std::string edit = "in the unit, with systemctl edit";
  if (!exists(closed.front().path)) return Finding{what + " PrivateDevices=yes", "set PrivateDevices=no " + edit};
  Strings lines;
  for (const Node& node : closed)
    add_once(lines, fmt::format("DeviceAllow={} rw", dirname(node.path) == "/dev/dri" ? "char-drm" : node.path));
  return Finding{what + " a closed device policy, from DevicePolicy=, a DeviceAllow= or ProtectClock=yes",
                 fmt::format("add '{}' {}", join(lines, "' and '"), edit)};
}

}  // namespace gpuslot
