#include "monitor/processes.hpp"

#include <linux/nsfs.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include <array>
#include <set>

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

/// A pid that is read from a list may be another's by the time that it is opened, so its parent is checked after that.
std::vector<Process> children_of(const Process& parent) {
  std::vector<Process> children;
  for (const auto& thread : list_directory(fmt::format("/proc/{}/task", parent.pid))) {
    for (const auto& word : split(read_proc(parent.pid, fmt::format("task/{}/children", thread)).value_or(""), ' ')) {
      const pid_t pid = parse_number<pid_t>(word).value_or(0);
      Process child{pid, open_pidfd(pid)};
      if (child.pidfd && parent_pid(pid) == parent.pid && !child.has_ended() && !parent.has_ended())
        children.push_back(std::move(child));
    }
  }
  return children;
}

void add_children(const Process& parent, Containers containers, std::set<pid_t>& known, std::vector<Process>& found) {
  for (Process& child : children_of(parent)) {
    if (!known.insert(child.pid).second) continue;
    const std::string name = read_proc(child.pid, "comm").value_or("");
    if (!is_podmans_helper(child.pid, name)) {
      found.push_back(std::move(child));
    } else if (containers == Containers::included && name == "conmon") {
      add_children(child, containers, known, found);
    }
  }
}

}  // namespace

bool Process::has_ended() const {
  pollfd entry{pidfd.get(), POLLIN, 0};
  return poll(&entry, 1, 0) > 0;
}

void Process::signal(int number) const { syscall(SYS_pidfd_send_signal, pidfd.get(), number, nullptr, 0); }

void add_descendants(std::vector<Process>& processes, Containers containers) {
  std::set<pid_t> known;
  for (const Process& process : processes) known.insert(process.pid);
  for (std::size_t index = 0; index < processes.size(); ++index) {
    std::vector<Process> children;
    add_children(processes[index], containers, known, children);
    std::ranges::move(children, std::back_inserter(processes));
  }
}

std::vector<Process> descendants_of(const ProcessId& process, Containers containers) {
  std::vector<Process> processes;
  if (Fd pidfd = check_liveness(process).pidfd) processes.push_back({process.pid, std::move(pidfd)});
  add_descendants(processes, containers);
  if (!processes.empty()) processes.erase(processes.begin());
  return processes;
}

bool has_open(pid_t pid, const Strings& nodes) {
  const std::string directory = fmt::format("/proc/{}/fd/", pid);
  for (const auto& number : list_directory(directory)) {
    std::array<char, 64> target{};
    if (readlink((directory + number).c_str(), target.data(), target.size() - 1) > 0 && contains(nodes, target.data()))
      return true;
  }
  const std::string maps = read_proc(pid, "maps").value_or("") + "\n";
  return std::ranges::any_of(nodes,
                             [&](const std::string& node) { return maps.find(node + "\n") != std::string::npos; });
}

bool belongs_to(const Process& process, uid_t user) {
  // The kernel escapes a newline in the name, so no process can forge this line.
  const std::string status = read_proc(process.pid, "status").value_or("");
  bool theirs = status.find(fmt::format("\nUid:\t{}\t", user)) != std::string::npos;
  const std::uint64_t ours = our_namespace("user");
  Fd space(open(fmt::format("/proc/{}/ns/user", process.pid).c_str(), O_RDONLY | O_CLOEXEC));
  for (; !theirs && space && stat_of(space).st_ino != ours; space = Fd(ioctl(space.get(), NS_GET_PARENT))) {
    uid_t owner = 0;
    theirs = ioctl(space.get(), NS_GET_OWNER_UID, &owner) == 0 && owner == user;
  }
  return theirs && !process.has_ended();
}

}  // namespace gpuslot
