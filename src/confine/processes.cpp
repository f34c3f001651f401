#include "confine/processes.hpp"

#include <array>

#include "confine/cgroup.hpp"
#include "sys/file.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

bool is_podmans_helper(pid_t pid, const std::string& name) {
  constexpr std::array helpers{"conmon",       "slirp4netns",  "pasta",          "pasta.avx2",
                               "rootlessport", "aardvark-dns", "fuse-overlayfs", "podman pause"};
  if (contains(helpers, name)) return true;
  // The pause process, and what tidies up after a container.
  return (name == "catatonit" && contains(command_line(pid), "-P")) ||
         (name == "podman" && contains(command_line(pid), "cleanup"));
}

void add_pids(const std::optional<std::string>& text, char separator, std::set<pid_t>& pids) {
  for (const auto& word : split(text.value_or(""), separator)) pids.insert(parse_number<pid_t>(word).value_or(0));
}

void add_members(const std::string& directory, std::set<pid_t>& pids) {
  add_pids(read_attribute(directory + "/cgroup.procs"), '\n', pids);
  struct stat status {};
  if (stat(directory.c_str(), &status) < 0 || status.st_nlink <= 2) return;
  for (const auto& name : list_directory(directory)) add_members(fmt::format("{}/{}", directory, name), pids);
}

}  // namespace

void ProcessSet::add(const Lease& lease) {
  // A container that is starting names its engine, which may serve others.
  if (lease.damaged || lease.holder.kind == HolderKind::starting || lease.is_verdict()) return;
  const Processes& named = lease.holder.processes;
  if (auto main = process_of_user(named.main, lease.holder.uid)) {
    mains_.insert(main->pid);
    add(std::move(*main));
  }
  if (!lease.is_run()) return;
  // Each is a subreaper, so all that the job starts stays a descendant of the first that lives.
  for (const ProcessId& id : named.supervisors()) {
    if (const auto parent = process_of_user(id, lease.holder.uid)) {
      add_children(*parent);
      break;
    }
  }
  if (is_populated(lease.cgroup)) add_cgroup(lease.cgroup);
}

void ProcessSet::refresh() {
  seen_.clear();
  has_spared = is_unsettled = false;
  for (Process& process : std::exchange(processes, {})) {
    if (!process.has_ended()) add(std::move(process));
  }
}

void ProcessSet::add(Process process) {
  if (!seen_.insert(process.pid).second) return;
  const std::string name = mains_.contains(process.pid) ? "" : read_proc(process.pid, "comm").value_or("");
  const bool is_ours = process.pid == getpid() || name == monitor_name;
  const bool is_engine =
      is_podmans_helper(process.pid, name) || (scope_ == Scope::unattached && (name == "podman" || name == "docker"));
  const auto place = std::ssize(processes);
  if (!is_engine || (scope_ == Scope::everything && name == "conmon")) add_children(process);
  has_spared = has_spared || is_ours || is_engine;
  if (!is_ours && !is_engine) processes.insert(processes.begin() + place, std::move(process));
}

// A pid that is read from a list may be another's by the time that it is opened, so each is checked after that.
void ProcessSet::add_children(const Process& parent) {
  std::set<pid_t> pids;
  for (const auto& thread : list_directory(fmt::format("/proc/{}/task", parent.pid)))
    add_pids(read_proc(parent.pid, fmt::format("task/{}/children", thread)), ' ', pids);
  for (const pid_t pid : pids) {
    Process child{pid, open_pidfd(pid)};
    // Nobody else can reap our own children, and hidepid may hide one that has changed its ids.
    const bool is_child = child.pidfd && (parent.pid == getpid() || parent_pid(pid) == parent.pid);
    if (is_child && !child.has_ended() && !parent.has_ended()) {
      add(std::move(child));
    } else if (parent.pid == getpid()) {
      is_unsettled = true;
    }
  }
}

void ProcessSet::add_cgroup(const std::string& cgroup) {
  std::set<pid_t> pids;
  add_members(cgroup_directory(cgroup), pids);
  for (const pid_t pid : pids) {
    if (seen_.contains(pid) || pids.contains(parent_pid(pid).value_or(0))) continue;  // it goes with its parent
    Process member{pid, open_pidfd(pid)};
    if (member.pidfd && (is_in_cgroup(pid, cgroup) || !read_proc(pid, "cgroup")) && !member.has_ended()) {
      add(std::move(member));
    } else {
      is_unsettled = true;
    }
  }
}

}  // namespace gpuslot
