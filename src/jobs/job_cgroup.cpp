#include "jobs/job_cgroup.hpp"

#include "confine/cgroup.hpp"
#include "confine/limits.hpp"
#include "inventory/access.hpp"
#include "inventory/host_variables.hpp"
#include "jobs/scope.hpp"
#include "leases/table.hpp"
#include "policy/tree.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/lists.hpp"
#include "sys/paths.hpp"
#include "sys/users.hpp"

namespace gpuslot {
namespace {

/// Returns the nearest of our cgroups, from `own` upwards, whose children can have the controllers that the slots'
/// limits need, and enables the controllers there.
std::optional<std::string> parent_for_limits(const Inventory& inventory, const std::string& own) {
  const Strings needed = controllers_needed(inventory);
  if (needed.empty()) return is_our_cgroup(own) ? std::optional(own) : std::nullopt;
  // A user owns the cgroups of their own systemd too, but only that systemd may give those cgroups controllers.
  if ((geteuid() == 0 || own.starts_with(user_manager_cgroup(geteuid()))) && !systemd_bus().empty())
    return std::nullopt;
  const std::string text = "+" + join(needed, " +");
  for (std::string path = own; is_our_cgroup(path); path = dirname(path)) {
    const bool is_root = path.size() <= 1;
    const bool is_empty = read_attribute(cgroup_directory(path) + "/cgroup.procs") == "";
    if ((is_empty || is_root) && write_to_cgroup(path, "cgroup.subtree_control", text)) return path;
    if (is_root) break;
  }
  return std::nullopt;
}

/// Returns this process's cgroup. If that is within jobs which `lease` is not inside, returns the parent of the
/// outermost such job's cgroup instead.
std::string cgroup_outside_other_jobs(const Lease& lease) {
  const Leases leases = lease.nesting.parent.empty() ? Leases{} : live_leases();
  const auto is_of_a_job_around = [&](const std::string& path) {
    return std::ranges::any_of(leases,
                               [&](const Lease& job) { return job.cgroup == path && is_inside(lease, job, leases); });
  };
  std::string base = cgroup_path_of(getpid(), "");
  for (std::string path = base; path.size() > 1 && !is_of_a_job_around(path); path = dirname(path)) {
    if (basename(path).starts_with(paths::job_cgroup)) base = dirname(path);
  }
  return base;
}

}  // namespace

bool is_within_a_job(const std::string& cgroup) { return cgroup.find(paths::job_cgroup) != std::string::npos; }

JobCgroup prepare_job_cgroup(const Acquired& offered, bool in_schedulers_job) {
  JobCgroup cgroup{fmt::format("{}{}-{:.8}", paths::job_cgroup, getpid(), random_id())};
  const std::string base = cgroup_outside_other_jobs(offered.lease);
  if (!offered.gpus.empty() && !in_schedulers_job && !is_within_a_job(base))
    cgroup.limits = limits(offered.inventory, offered.gpus);
  const bool has_limits = cgroup.limits.memory != 0 || !cgroup.limits.cpus.empty();
  auto parent = has_limits ? parent_for_limits(offered.inventory, base) : std::nullopt;
  cgroup.needs_scope = has_limits && !parent && !systemd_bus().empty();
  if (!parent && is_our_cgroup(base)) parent = base;
  if (!parent || cgroup.needs_scope) return cgroup;
  // A sandbox may show the hierarchy read-only.
  attempt("make the job's cgroup", [&] {
    const std::string path = fmt::format("{}/{}", *parent == "/" ? "" : *parent, cgroup.name);
    cgroup.directory = make_cgroup(cgroup_directory(path), paths::job_cgroup);
    cgroup.path = path;
  });
  return cgroup;
}

bool are_other_gpus_hidden(const Inventory& inventory, const Selection& gpus) {
  for (std::size_t index = 0; index < inventory.gpus.size(); ++index) {
    const Gpu& gpu = inventory.gpus[index];
    if (!gpu.work_nodes().empty() && !contains(gpus, index) && !is_hidden(gpu)) return false;
  }
  return true;
}

}  // namespace gpuslot
