#include "confine/membership.hpp"

#include <unistd.h>

#include <span>

#include "confine/cgroup.hpp"
#include "leases/table.hpp"
#include "sys/file.hpp"
#include "sys/json_fields.hpp"
#include "sys/lists.hpp"
#include "sys/process.hpp"
#include "sys/users.hpp"

namespace gpuslot {
namespace {

/// Returns how many generations lie between the process and its nearest ancestor that the lease names: 0 if the lease
/// names the process itself. Returns nullopt if there is no such ancestor, or a detached job's `run` lies between.
std::optional<std::size_t> generations_between(const Lease& lease, const Candidate& process) {
  const Processes& named = lease.holder.processes;
  std::vector<ProcessId> anchors = lease.strays;
  anchors.push_back(named.main);
  if (named.caller && !lease.is_requeued) anchors.push_back(*named.caller);
  if (named.reaper && lease.is_run()) anchors.push_back(*named.reaper);
  const std::vector<pid_t>& ancestors = process.ancestors();
  for (std::size_t generation = 0; generation < ancestors.size(); ++generation) {
    const auto is_it = [&](const ProcessId& id) { return id.pid == ancestors[generation] && is_surely_alive(id); };
    if (ancestors[generation] == 1 || std::ranges::none_of(anchors, is_it)) continue;
    if (std::ranges::any_of(std::span(ancestors).first(generation), is_detached_run)) break;
    return generation;
  }
  return std::nullopt;
}

bool is_in_cgroup_of(const Lease& lease, const Candidate& process) {
  if (!lease.cgroup.empty()) return lists_cgroup(*process.cgroups, lease.cgroup);
  // What `podman exec` starts is no descendant of the container's first process. On cgroup v1, only having the same
  // cgroups as that process ties it to the container.
  return lease.holder.kind == HolderKind::container &&
         read_proc(lease.holder.processes.main.pid, "cgroup") == process.cgroups;
}

/// Returns what ties a process to a job that has no cgroup. Such a job loses its descendants when their parents end,
/// and only the id in their environment still ties them. The holder of `acquire` adopts no orphans and need not have
/// passed that id on, so some of its orphans can only be guessed.
Tie tie_of_orphan(const Lease& lease, const Candidate& process) {
  const ProcessId& main = lease.holder.processes.main;
  // A job that was detached from this job also shows this job's id, until its own command starts.
  const auto has_left_it = [&](pid_t each) {
    return is_detached_run(each) && variable_of(each, job_variable) == lease.id;
  };
  if (std::ranges::any_of(process.ancestors(), has_left_it)) return Tie::none;
  const bool has_ended = !is_alive(main);
  // Root may have acquired for anyone's process.
  const uid_t user = lease.holder.uid == 0 && !has_ended ? user_of_process(main.pid).value_or(0) : lease.holder.uid;
  Tie tie = lease.is_acquired() && has_ended && lease.holder.uid == 0 ? Tie::possible : Tie::none;
  const std::vector<pid_t> shared = has_ended ? std::vector<pid_t>{} : lineage(main.pid);
  const pid_t session = getsid(main.pid);
  for (const pid_t each : process.ancestors()) {
    if (user_of_process(each) != user || contains(shared, each)) continue;
    if (variable_of(each, job_variable) == lease.id) return Tie::variable;
    const bool is_orphan = getsid(each) == session && getsid(parent_pid(each).value_or(each)) != session;
    if (lease.is_acquired() && (has_ended || is_orphan || !read_proc(each, "environ"))) tie = Tie::possible;
  }
  return tie;
}

/// Returns the job named in the annotation of the process's container, if root's engine runs that container, or else
/// "". Docker runs no hook for a container that is given its nodes by hand, so such a container has no lease of its
/// own. Only root can read the annotation.
std::string job_named_by_container(const Candidate& process) {
  if (!is_real_root()) return "";
  for (const pid_t each : process.ancestors()) {
    const std::string name = read_proc(each, "comm").value_or("");
    if ((name != "conmon" && name != "containerd-shim") || user_of_process(each) != 0U) continue;
    const std::string bundle =
        name == "conmon" ? option_value(command_line(each), {"-b", "--bundle"}) : fmt::format("/proc/{}/cwd", each);
    const auto read_annotation = [&] {
      const Json config = parse_json(read_file(bundle + "/config.json", 16 * mebibyte).value_or("{}"), bundle);
      return text_member(member(config, "annotations"), job_annotation);
    };
    return attempt("read which job a container names", read_annotation).value_or("");
  }
  return "";
}

}  // namespace

bool is_detached_run(pid_t pid) { return read_proc(pid, "comm") == detached_run_name; }

Candidate::Candidate(pid_t process, bool reads_variables)
    : pid(process), may_read_variables(reads_variables), cgroups(read_proc(process, "cgroup")) {}

const std::vector<pid_t>& Candidate::ancestors() const {
  if (!ancestors_) ancestors_ = lineage(pid);
  return *ancestors_;
}

Tie tie_between(const Lease& lease, const Candidate& process) {
  if (!process.cgroups) return Tie::unknown;
  if (generations_between(lease, process)) return Tie::descent;
  if (is_in_cgroup_of(lease, process)) return Tie::cgroup;
  if (lease.holder.kind != HolderKind::job || !process.may_read_variables) return Tie::none;
  if (lease.is_named_by(job_named_by_container(process))) return Tie::variable;
  return lease.cgroup.empty() ? tie_of_orphan(lease, process) : Tie::none;
}

Strings jobs_around(const Leases& leases, const Candidate& process, uid_t user, const std::string& named,
                    const std::string& inherited) {
  constexpr std::size_t by_variable = SIZE_MAX - 1;
  constexpr std::size_t by_cgroup = SIZE_MAX;
  std::multimap<std::size_t, std::string> found;
  // The newest lease comes first, since a job's command can itself become `gpuslot run`.
  for (std::size_t index = leases.size(); index-- > 0;) {
    const Lease* job = &leases[index];
    const bool is_own = job->holder.uid == user;
    if (!job->is_job() || (!is_own && job->holder.uid != 0 && user != 0)) continue;
    const auto is_named_by = [&](const std::string& id) { return job->is_named_by(id) && (is_own || user == 0); };
    // A lease that a member has acquired for another user's process binds only that member's own requests.
    const Tie tie = is_own || !job->holder.processes.is_anothers ? tie_between(*job, process) : Tie::none;
    if (is_named_by(named)) {
      found.emplace(0, job->id);
    } else if (tie == Tie::descent) {
      found.emplace(1 + generations_between(*job, process).value_or(0), job->id);
    } else if (is_named_by(inherited)) {
      found.emplace(by_variable, job->id);
    } else if (tie == Tie::cgroup) {
      found.emplace(by_cgroup, job->id);
    }
  }
  return mapped(found, [](const auto& each) { return each.second; });
}

const Lease* own_job(const Leases& leases, const std::string& named) {
  const Strings ids = jobs_around(leases, Candidate(getpid()), host_uid(), named, variable_of(getpid(), job_variable));
  return ids.empty() ? nullptr : &*std::ranges::find(leases, ids.front(), &Lease::id);
}

std::string cgroup_of(const Lease& lease) {
  const bool is_the_same =
      !lease.cgroup.empty() && version_of(cgroup_directory(lease.cgroup).c_str()).inode == lease.cgroup_id;
  return is_the_same ? lease.cgroup : "";
}

std::optional<uid_t> user_of_process(pid_t pid) {
  // The kernel escapes a newline in the name, so no process can forge this line.
  for (const auto& line : split(read_proc(pid, "status").value_or(""), '\n')) {
    if (!line.starts_with("Uid:\t")) continue;
    const auto uid = parse_number<uid_t>(split(line, '\t').at(1));
    if (in_first_user_namespace()) return uid;
    return uid == geteuid() ? std::optional(host_uid()) : std::nullopt;
  }
  return std::nullopt;
}

}  // namespace gpuslot
