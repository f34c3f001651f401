#include "confine/fence.hpp"

#include <array>
#include <cerrno>
#include <cstring>

#include "confine/guard.hpp"
#include "confine/membership.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/paths.hpp"
#include "sys/process.hpp"
#include "sys/users.hpp"

namespace gpuslot {
namespace {

/// Fences the systemd scope around a container's cgroup too. At `podman update`, rootful crun detaches every device
/// filter of the container's cgroup, ours included. Under systemd that cgroup is all that the scope holds, and crun
/// leaves the scope's filters alone.
void fence_enclosing_scope(const Cgroup& cgroup, const Allowed& allowed) {
  if (!cgroup.path.ends_with(".scope/container")) return;
  const Fd scope = open_path(paths::cgroups + dirname(cgroup.path), O_RDONLY | O_DIRECTORY);
  const bool holds_no_more = stat_of(scope).st_nlink == 3 && read_attribute("cgroup.procs", scope.get()) == "";
  // The scope must be root's. A member could later start other processes in a scope of their own, and the guard would
  // admit those with no lease.
  if (holds_no_more && stat_of(scope).st_uid == 0) fence_cgroup_v2(scope, allowed);
}

}  // namespace

Allowed allowing(const std::vector<Node>& nodes, const Inventory& inventory) {
  Allowed allowed{mapped(nodes, [](const Node& node) { return node.number; })};
  for (const Gpu& gpu : inventory.gpus) {
    for (const Node& node : gpu.nodes()) {
      if (!contains(gpu_majors(), node.number.major)) add_once(allowed.more_majors, node.number.major);
    }
    if (nodes.empty() || !gpu.is_instance()) continue;
    for (const unsigned minor : vendor_of(gpu).common_minors)
      add_once(allowed.nodes, {gpu.compute.back().number.major, minor});
  }
  return allowed;
}

void fence(const Cgroup& cgroup, const Allowed& allowed) {
  if (!host_has_cgroup_v2()) {
    fence_cgroup_v1(cgroup.directory, allowed);
    return;
  }
  fence_cgroup_v2(cgroup.directory, allowed);
  fence_enclosing_scope(cgroup, allowed);
}

FenceState close_fence(const Lease& lease, const Inventory& inventory, bool only_if_empty) {
  const std::string cgroup = cgroup_of(lease);
  bool is_gone = cgroup.empty();
  if (!is_gone && lease.is_run()) is_gone = remove_cgroup(cgroup_directory(cgroup));
  const bool is_empty = is_gone || !is_populated(cgroup);
  if (!is_empty && only_if_empty) return FenceState::still_open;
  admit_cgroup_id(lease.cgroup_id, false);
  if (is_empty) return FenceState::unneeded;
  if (lease.isolation == Isolation::fenced)
    fence_cgroup_v2(open_path(cgroup_directory(cgroup), O_RDONLY | O_DIRECTORY), allowing({}, inventory));
  return FenceState::closed;
}

}  // namespace gpuslot
