#include "confine/job_cgroup.hpp"

#include "confine/fence.hpp"
#include "confine/limits.hpp"
#include "confine/scope.hpp"
#include "inventory/access.hpp"
#include "inventory/host_variables.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/paths.hpp"
#include "sys/users.hpp"

namespace gpuslot {
namespace {

/// The nearest of our cgroups, from `own` up, whose children can have the controllers that the slots' limits need.
std::optional<std::string> parent_for_limits(const Inventory& inventory, const std::string& own) {
  const Strings needed = controllers_needed(inventory);
  if (needed.empty()) return is_our_cgroup(own) ? std::optional(own) : std::nullopt;
  // The cgroups of a user's systemd are theirs too, but only that systemd may give them controllers.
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

bool are_others_hidden(const Inventory& inventory, const Selection& gpus) {
  for (std::size_t index = 0; index < inventory.gpus.size(); ++index) {
    const Gpu& gpu = inventory.gpus[index];
    if (!gpu.work_nodes().empty() && !contains(gpus, index) && !is_hidden(gpu)) return false;
  }
  return true;
}

bool is_within_a_job(const std::string& cgroup) { return cgroup.find(paths::job_cgroup) != std::string::npos; }

}  // namespace

bool jobs_can_have_cgroups() {
  return host_has_cgroup_v2() && access_error(fmt::format("{}/cgroup.procs", paths::cgroups)) != EROFS;
}

JobCgroup::JobCgroup(const std::string& id, bool in_schedulers_job)
    : name_(fmt::format("{}{}-{:.8}", paths::job_cgroup, getpid(), id)), in_schedulers_job_(in_schedulers_job) {
  if (!in_schedulers_job && !is_real_root()) connect_to_fence_service();
}

void JobCgroup::prepare(const Inventory& inventory) {
  callers_ = cgroup_path_of(getpid(), "");
  if (in_schedulers_job_) return;
  // Within a job's cgroup, its place depends on whether it joins that job.
  const auto parent = is_within_a_job(callers_) ? std::nullopt : parent_for_limits(inventory, callers_);
  path_ = below(parent.value_or(callers_));
  if (parent) directory_ = make_cgroup(cgroup_directory(path_), paths::job_cgroup);
}

std::string JobCgroup::below(const std::string& parent) const {
  return fmt::format("{}/{}", parent == "/" ? "" : parent, name_);
}

void JobCgroup::enter(pid_t command, const std::string& lease_file, const Inventory& inventory, const Selection& gpus,
                      const Strings& around) {
  if (directory_ || (in_schedulers_job_ && are_others_hidden(inventory, gpus))) return;
  std::string base = callers_;
  for (std::string path = callers_; path.size() > 1 && !contains(around, path); path = dirname(path)) {
    if (basename(path).starts_with(paths::job_cgroup)) base = dirname(path);
  }
  path_ = below(base);
  const Limits wanted = limits_for(inventory, gpus);
  const bool has_limits = wanted.memory != 0 || !wanted.cpus.empty();
  const auto parent = has_limits ? parent_for_limits(inventory, base) : std::nullopt;
  if (has_limits && !parent && !systemd_bus().empty()) {
    start_scope(name_ + ".scope", command, wanted);
    path_ = cgroup_path_of(command, "");
  } else if (parent || is_our_cgroup(base)) {
    path_ = below(parent.value_or(base));
    write_attribute(make_cgroup(cgroup_directory(path_), paths::job_cgroup).get(), "cgroup.procs",
                    std::to_string(command));
  } else {
    ask_fence_service({.action = FenceRequest::Action::adopt,
                       .cgroup = path_,
                       .cgroup_id = stat_of(open_path(cgroup_directory(base), O_PATH)).st_ino,
                       .lease_file = lease_file});
  }
}

Limits JobCgroup::limits_for(const Inventory& inventory, const Selection& gpus) const {
  return in_schedulers_job_ || is_within_a_job(dirname(path_)) ? Limits{} : limits(inventory, gpus);
}

}  // namespace gpuslot
