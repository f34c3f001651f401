#include "confine/processes.hpp"

#include <array>

#include "confine/cgroup.hpp"
#include "confine/membership.hpp"
#include "leases/table.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

/// Returns whether a process is one of podman's helpers. A name that a user's program could have by chance counts only
/// together with an argument that podman gives the helper.
bool is_podmans_helper(pid_t pid, const std::string& name) {
  constexpr std::array sure_names{"slirp4netns", "rootlessport", "aardvark-dns", "fuse-overlayfs", "podman pause"};
  static const std::map<std::string, std::string> telling_arguments{
      {"conmon", "--api-version"}, {"pasta", "--netns"},
      {"pasta.avx2", "--netns"},   {"catatonit", "-P"},  // the pause process
      {"podman", "cleanup"},                             // what tidies up after a container
  };
  const auto telling = telling_arguments.find(name);
  return contains(sure_names, name) ||
         (telling != telling_arguments.end() && contains(command_line(pid), telling->second));
}

/// Returns whether a process is part of the service. A service that root's job or hook has started is adopted by the
/// nearest subreaper, which may be a job's `run`.
bool is_the_service(pid_t pid, const std::string& name) {
  return (name == "gpuslot-service" || name == "gpuslot-worker" || name == "gpuslot-log") && user_of_process(pid) == 0U;
}

void add_pids(const std::optional<std::string>& text, char separator, std::set<pid_t>& pids) {
  for (const auto& word : split(text.value_or(""), separator)) pids.insert(parse_number<pid_t>(word).value_or(0));
}

std::set<pid_t> children_of(pid_t parent) {
  std::set<pid_t> pids;
  for (const auto& thread : list_directory(fmt::format("/proc/{}/task", parent)))
    add_pids(read_proc(parent, fmt::format("task/{}/children", thread)), ' ', pids);
  return pids;
}

/// Returns the children of `parent` that started before `command`. A process that an earlier attempt of a job has left
/// stuck in the kernel is still a child of the same `run`.
std::set<pid_t> children_older_than(pid_t parent, const ProcessId& command) {
  return without(children_of(parent), [&](pid_t pid) {
    const auto child = attempt("tell a process's age", [&] { return identify(pid); });
    return !child || child->start >= command.start;
  });
}

void add_members(const std::string& directory, std::set<pid_t>& pids) {
  add_pids(read_attribute(directory + "/cgroup.procs"), '\n', pids);
  struct stat status {};
  if (stat(directory.c_str(), &status) < 0 || status.st_nlink <= 2) return;
  for (const auto& name : list_directory(directory)) add_members(fmt::format("{}/{}", directory, name), pids);
}

}  // namespace

void ProcessSet::add(const Lease& lease) {
  const Processes& named = lease.holder.processes;
  // The lease of a container that is starting names the container's engine, which may serve other containers.
  if (named.is_anothers || lease.holder.kind == HolderKind::starting || lease.is_verdict()) return;
  cgroup_ = lease.cgroup;
  const auto found = [](const ProcessId& id) { return Process{id.pid, check_liveness(id).pidfd}; };
  // The reaper and the caller are subreapers, so all that the job starts stays their descendant while they live.
  std::vector<Process> parents;
  for (const auto& id : {named.reaper, named.caller}) {
    if (id && lease.is_run() && !lease.is_requeued) parents.push_back(found(*id));
  }
  for (const Process& parent : parents) {
    if (!parent.pidfd) continue;
    seen_.insert(parent.pid);
    if (lease.requeues > 0) seen_.merge(children_older_than(parent.pid, named.main));
  }
  if (Process main = found(named.main); main.pidfd && main.pid != 1) {
    mains_.insert(main.pid);
    add(std::move(main));
  }
  for (const Process& parent : parents) {
    if (parent.pidfd) add_children(parent);
  }
  for (const ProcessId& id : lease.strays) {
    if (Process stray = found(id); stray.pidfd) add(std::move(stray));
  }
  if (const std::string cgroup = cgroup_of(lease); is_populated(cgroup)) add_cgroup(cgroup);
}

void ProcessSet::add_orphans(const Lease& lease) {
  if (lease.holder.kind != HolderKind::job || !lease.cgroup.empty() || lease.holder.processes.is_anothers) return;
  for (const auto& name : list_directory("/proc")) {
    const pid_t pid = parse_number<pid_t>(name).value_or(0);
    if (pid == 0 || seen_.contains(pid) || (lease.holder.uid != 0 && owner_of("/proc/" + name) != lease.holder.uid) ||
        variable_of(pid, job_variable) != lease.id)
      continue;
    Process orphan{pid, open_pidfd(pid)};
    if (tie_between(lease, Candidate(pid)) >= Tie::variable && orphan.pidfd && !orphan.has_ended())
      add(std::move(orphan));
  }
}

void ProcessSet::add(Process process) {
  if (!seen_.insert(process.pid).second) return;
  const std::string name = mains_.contains(process.pid) ? "" : read_proc(process.pid, "comm").value_or("");
  if (is_the_service(process.pid, name)) return;
  if (name == detached_run_name && !is_in_cgroup(process.pid, cgroup_)) return;
  const bool is_engine =
      is_podmans_helper(process.pid, name) || (scope_ == Scope::unattached && (name == "podman" || name == "docker"));
  const auto place = std::ssize(processes);
  if (!is_engine || (scope_ == Scope::everything && name == "conmon")) add_children(process);
  if (is_engine || process.pid == getpid()) {
    spared.push_back(std::move(process));
  } else {
    processes.insert(processes.begin() + place, std::move(process));
  }
}

// A pid that is read from a list may have been reused by the time that it is opened, so each child is checked after its
// pidfd is open.
void ProcessSet::add_children(const Process& parent) {
  const std::set<pid_t> pids = children_of(parent.pid);
  bool has_missed_one = false;
  for (const pid_t pid : pids) {
    if (seen_.contains(pid)) continue;
    Process child{pid, open_pidfd(pid)};
    is_unsettled = is_unsettled || (!child.pidfd && errno == EMFILE);
    // Our own children need no check, since nobody else can reap them. The check could even fail, as hidepid may hide a
    // child that has changed its ids.
    const bool is_child = child.pidfd && (parent.pid == getpid() || parent_pid(pid) == parent.pid);
    if (is_child && !child.has_ended() && !parent.has_ended()) {
      add(std::move(child));
    } else {
      has_missed_one = true;
    }
  }
  // A child that has just ended may have forked first, and a subreaper has then adopted the new process.
  if (has_missed_one && children_of(parent.pid) != pids) is_unsettled = true;
}

void ProcessSet::add_cgroup(const std::string& cgroup) {
  cgroup_ = cgroup;
  std::set<pid_t> pids;
  add_members(cgroup_directory(cgroup), pids);
  for (const pid_t pid : pids) {
    // A process whose parent is in the cgroup too is added with that parent.
    if (seen_.contains(pid) || pids.contains(parent_pid(pid).value_or(0))) continue;
    Process member{pid, open_pidfd(pid)};
    if (member.pidfd && (is_in_cgroup(pid, cgroup) || !read_proc(pid, "cgroup")) && !member.has_ended()) {
      add(std::move(member));
    } else {
      is_unsettled = true;
    }
  }
}

std::vector<Process> remaining_processes(const Lease& lease) {
  const ProcessId& main = lease.holder.processes.main;
  ProcessSet found(Scope::leftovers);
  if (!is_alive(main) || (is_surely_alive(main) && is_ending(main.pid))) found.add(lease);
  return std::move(found.processes);
}

std::string describe_process(const Process& process) {
  return fmt::format("{} ({})", process.pid, read_proc(process.pid, "comm").value_or("?"));
}

}  // namespace gpuslot
