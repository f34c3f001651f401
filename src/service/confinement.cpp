#include "service/confinement.hpp"

#include "confine/fence.hpp"
#include "confine/membership.hpp"
#include "inventory/access.hpp"
#include "leases/table.hpp"
#include "policy/tree.hpp"
#include "sys/file.hpp"
#include "sys/lists.hpp"
#include "sys/paths.hpp"
#include "sys/process.hpp"

namespace gpuslot {
namespace {

bool is_another_leases(const Cgroup& cgroup, const Lease& lease, const Leases& leases) {
  const std::uint64_t id = stat_of(cgroup.directory).st_ino;
  return std::ranges::any_of(leases, [&](const Lease& other) { return other.id != lease.id && other.cgroup_id == id; });
}

/// Throws if the process has ended. A pid cannot be reused while its process lives, so a call after some work by pid
/// proves that the work reached the right process.
void require_alive(const ProcessId& process) {
  if (!is_surely_alive(process)) throw Error(fmt::format("process {} has ended", process.pid));
}

bool may_leave(const std::string& cgroup, uid_t user) {
  return user == 0 ? basename(cgroup).starts_with(paths::job_cgroup) : is_job_cgroup_of(cgroup, user);
}

}  // namespace

bool is_job_cgroup_of(const std::string& cgroup, uid_t user) {
  return basename(cgroup).starts_with(paths::job_cgroup) && owner_of(cgroup_directory(cgroup)) == user;
}

// An ancestor counts, since under --userns a container's cgroup belongs to one of its user's subordinate ids.
bool is_delegated_to(const std::string& cgroup, uid_t user) {
  for (std::string path = cgroup; path.size() > 1;) {
    path = dirname(path);
    if (owner_of(cgroup_directory(path)) == user) return true;
  }
  return user == 0;
}

std::optional<Cgroup> cgroup_made_by_caller(const Lease& lease, const Leases& leases) {
  const ProcessId& command = lease.holder.processes.main;
  Cgroup cgroup{cgroup_path_of(command.pid, "")};
  if (!basename(cgroup.path).starts_with(paths::job_cgroup)) return std::nullopt;
  cgroup.directory = open_path(cgroup_directory(cgroup.path), O_RDONLY | O_DIRECTORY);
  const bool is_its_own = stat_of(cgroup.directory).st_uid == lease.holder.uid &&
                          only_process_in(cgroup.directory) == command.pid && !is_another_leases(cgroup, lease, leases);
  return is_its_own ? std::optional(std::move(cgroup)) : std::nullopt;
}

std::string make_job_cgroup(const Lease& lease) {
  const ProcessId& command = lease.holder.processes.main;
  const Leases leases = live_leases();
  const auto is_of_a_job_around = [&](const std::string& path) {
    return std::ranges::any_of(leases,
                               [&](const Lease& job) { return job.cgroup == path && is_inside(lease, job, leases); });
  };
  std::string parent = cgroup_path_of(command.pid, "");
  for (std::string path = parent; path.size() > 1 && !is_of_a_job_around(path); path = dirname(path)) {
    if (may_leave(path, lease.holder.uid)) parent = dirname(path);
  }
  require_alive(command);
  std::string path =
      fmt::format("{}/{}{}-{:.8}", parent == "/" ? "" : parent, paths::job_cgroup, command.pid, random_id());
  const Fd cgroup = make_cgroup(cgroup_directory(path), paths::job_cgroup);
  try {
    require_alive(command);
    write_attribute(cgroup.get(), "cgroup.procs", std::to_string(command.pid));
    require_alive(command);
    delegate(cgroup, lease.holder.uid);
  } catch (const Error&) {
    remove_cgroup(cgroup_directory(path));
    throw;
  }
  return path;
}

bool move_out_of_jobs(const JobLeaver& leaver) {
  const Leases leases = live_leases();
  const std::string own = cgroup_path_of(leaver.process.pid, "");
  std::string target = own;
  for (std::string path = own; path.size() > 1; path = dirname(path)) {
    if (!basename(path).starts_with(paths::job_cgroup)) continue;
    const auto job = std::ranges::find_if(leases, [&](const Lease& each) { return cgroup_of(each) == path; });
    const bool is_live = job != leases.end();
    const bool is_anothers = is_live && leaver.user != 0 && job->holder.uid != leaver.user;
    const bool holds_the_scheduler = is_live && leaver.is_in_schedulers_job && !job->needs.allocation;
    if (!may_leave(path, leaver.user) || is_anothers || holds_the_scheduler) break;
    // If a job's slot has limits, the job's cgroup is not a child of the cgroup that `run` is in.
    const auto caller =
        is_live && job->is_run() ? process_of_user(*job->holder.processes.caller, job->holder.uid) : std::nullopt;
    target = caller ? cgroup_path_of(caller->pid, "") : dirname(path);
    if (caller && caller->has_ended()) target = dirname(path);
  }
  if (target == own) return true;
  require_alive(leaver.process);
  try {
    write_attribute(AT_FDCWD, cgroup_directory(target) + "/cgroup.procs", std::to_string(leaver.process.pid));
  } catch (const Error& error) {
    throw Error("the detached job cannot leave the job around it: " + error.cause(), "submit it from outside that job");
  }
  return true;
}

Cgroup cgroup_of_container(const Lease& lease, const Leases& leases) {
  const Holder& holder = lease.holder;
  Cgroup cgroup = own_cgroup_of(holder.processes.main.pid, "devices", holder.uid);
  if (host_has_cgroup_v2() && !is_delegated_to(cgroup.path, holder.uid))
    throw Error(fmt::format("'{}' is not within a cgroup delegated to {}", cgroup.path, user_mark(holder.uid)));
  if (is_another_leases(cgroup, lease, leases)) throw Error(quote(cgroup.path) + " still belongs to another lease");
  require_alive(holder.processes.main);
  return cgroup;
}

void fence_holder(const Cgroup& cgroup, const Lease& lease, const Inventory& inventory, const std::vector<Node>& kept) {
  const Selection gpus = inventory.find(lease.held.gpus);
  std::vector<Node> nodes =
      lease.is_run() ? container_nodes(as_fenced(inventory), gpus) : container_nodes(inventory, gpus);
  for (const Node& node : nodes_of_excluded_gpus(inventory)) {
    if (contains(kept, node)) add_once(nodes, node);
  }
  fence(cgroup, allowing(nodes, inventory));
}

}  // namespace gpuslot
