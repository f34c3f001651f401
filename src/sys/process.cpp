#include "sys/process.hpp"

#include <linux/nsfs.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include <array>
#include <cerrno>
#include <map>

#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/lists.hpp"
#include "sys/paths.hpp"
#include "sys/users.hpp"

namespace gpuslot {
namespace {

struct Stat {
  char state;
  pid_t parent;
  std::uint64_t start;
  bool exiting;
  int exit_status;
  bool is_plain_fork;
};

std::optional<Stat> read_stat(pid_t pid, std::string_view file = "stat") {
  const std::string text = read_proc(pid, file).value_or("");
  const std::size_t name_end = text.rfind(") ");  // the process's name may itself contain ") "
  if (name_end == std::string::npos) return std::nullopt;
  std::array<std::string_view, 50> fields;
  std::string_view rest = std::string_view(text).substr(name_end + 2);
  for (std::string_view& field : fields) {
    field = rest.substr(0, rest.find(' '));
    if (field.empty()) return std::nullopt;
    rest.remove_prefix(std::min(field.size() + 1, rest.size()));
  }
  const auto number = [&](std::size_t field) { return parse_number<std::uint64_t>(fields[field]).value_or(0); };
  constexpr std::uint64_t exiting_flag = 4;        // PF_EXITING
  constexpr std::uint64_t plain_fork_flag = 0x40;  // PF_FORKNOEXEC
  constexpr std::uint64_t kill_pending = 1U << (SIGKILL - 1);
  return Stat{.state = fields[0][0],
              .parent = static_cast<pid_t>(number(1)),
              .start = number(19),
              .exiting = (number(6) & exiting_flag) != 0 || (number(28) & kill_pending) != 0,
              .exit_status = static_cast<int>(number(49)),
              .is_plain_fork = (number(6) & plain_fork_flag) != 0};
}

std::uint64_t pidfs_id(const Fd& pidfd) {
  constexpr long pidfs_magic = 0x50494446;
  struct statfs filesystem {};
  return fstatfs(pidfd.get(), &filesystem) == 0 && filesystem.f_type == pidfs_magic ? stat_of(pidfd).st_ino : 0;
}

bool is_readable(const Fd& pidfd) {
  pollfd entry{pidfd.get(), POLLIN, 0};
  return poll(&entry, 1, 0) > 0;
}

std::vector<Stat> stats_of_threads(pid_t pid) {
  return mapped(list_directory(fmt::format("/proc/{}/task", pid)), [&](const std::string& thread) {
    return read_stat(pid, fmt::format("task/{}/stat", thread)).value_or(Stat{});
  });
}

}  // namespace

/// A pidfd is readable once every thread has ended, which the state Z in /proc does not prove.
bool Process::has_ended() const { return is_readable(pidfd); }

void Process::signal(int number) const { syscall(SYS_pidfd_send_signal, pidfd.get(), number, nullptr, 0); }

Process process_behind(Fd pidfd) {
  // The kind of file is checked first, since a sender could make the fdinfo of another kind say anything.
  std::array<char, 32> kind{};
  const bool is_pidfd =
      readlink(path_of(pidfd).c_str(), kind.data(), kind.size() - 1) > 0 &&
      (std::string_view(kind.data()) == "anon_inode:[pidfd]" || std::string_view(kind.data()).starts_with("pidfd:["));
  if (!is_pidfd) throw Error("the request comes with no process", Exit::usage);
  const std::string info = read_attribute(fmt::format("/proc/self/fdinfo/{}", pidfd.get())).value_or("");
  const std::size_t line = info.find("\nPid:\t");
  const long pid = line == std::string::npos ? 0 : std::strtol(info.c_str() + line + 6, nullptr, 10);
  if (pid <= 0) throw Error("the process has ended, or is outside the service's pid namespace");
  return {static_cast<pid_t>(pid), std::move(pidfd)};
}

bool is_process_of(pid_t pid, uid_t user) {
  // For our own user we ask the kernel, because /proc shows other ids in a rootless hook's user namespace.
  if (user == host_uid() && !is_real_root()) return kill(pid, 0) == 0;
  // The kernel escapes a newline in a process's name, so no process can forge the Uid line.
  bool theirs =
      user == 0 || read_proc(pid, "status").value_or("").find(fmt::format("\nUid:\t{}\t", user)) != std::string::npos;
  Fd space(theirs ? -1 : open(fmt::format("/proc/{}/ns/user", pid).c_str(), O_RDONLY | O_CLOEXEC));
  for (; !theirs && space && stat_of(space).st_ino != our_namespace("user");
       space = Fd(ioctl(space.get(), NS_GET_PARENT))) {
    uid_t owner = 0;
    theirs = ioctl(space.get(), NS_GET_OWNER_UID, &owner) == 0 && owner == user;
  }
  return theirs;
}

std::optional<Process> process_of_user(const ProcessId& id, uid_t user) {
  // If `id` has only a pid, or a start time that cannot be compared, a later process may have taken the pid.
  const bool is_exact = id.pidfs_id != 0 || (id.start != 0 && id.time_namespace == our_namespace("time"));
  Process process{id.pid, check_liveness(id).pidfd};
  if (!is_exact || !process.pidfd || id.pid == 1 || !is_process_of(id.pid, user) || process.has_ended())
    return std::nullopt;
  return process;
}

sigset_t signal_set(std::initializer_list<int> numbers) {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : numbers) sigaddset(&signals, number);
  return signals;
}

Fd open_pidfd(pid_t pid) { return Fd(syscall(SYS_pidfd_open, pid, 0)); }

ProcessId identify(const Process& process) {
  const auto stat = read_stat(process.pid);
  if (process.has_ended()) throw Error(fmt::format("process {} has ended", process.pid));
  return {process.pid, our_namespace("pid"), stat ? stat->start : 0, our_namespace("time"), pidfs_id(process.pidfd)};
}

ProcessId identify(pid_t pid) {
  const Process process{pid, open_pidfd(pid)};
  if (!process.pidfd) fail_errno(fmt::format("find process {}", pid));
  return identify(process);
}

ProcessId with_pid_alone(pid_t pid) { return {pid, our_namespace("pid")}; }

Liveness check_liveness(const ProcessId& process) {
  if (process.pid == 0) return {.alive = false};
  if (process.pid_namespace != our_namespace("pid")) return {};
  Fd pidfd = open_pidfd(process.pid);
  if (!pidfd) {
    // EINVAL, or ENOENT on newer kernels, means that the pid now belongs to a thread, so the process has ended.
    return {.alive = errno != ESRCH && errno != EINVAL && errno != ENOENT};
  }
  const std::uint64_t id = pidfs_id(pidfd);
  if (is_readable(pidfd) || (id != 0 && process.pidfs_id != 0 && id != process.pidfs_id)) return {.alive = false};
  const auto stat = read_stat(process.pid);
  if (stat && process.start != 0 && process.time_namespace == our_namespace("time") && stat->start != process.start) {
    return {.alive = false};
  }
  return {.pidfd = std::move(pidfd)};
}

bool is_ending(pid_t pid) {
  const std::vector<Stat> threads = stats_of_threads(pid);
  return (!threads.empty() && std::ranges::all_of(threads, &Stat::exiting)) || !is_alive(with_pid_alone(pid));
}

bool is_stuck(pid_t pid) {
  return std::ranges::any_of(stats_of_threads(pid),
                             [](const Stat& thread) { return thread.exiting && thread.state == 'D'; });
}

bool is_stopped(pid_t pid) { return contains(std::string_view("Tt"), read_stat(pid).value_or(Stat{}).state); }

bool is_plain_fork(pid_t pid) { return read_stat(pid).value_or(Stat{}).is_plain_fork; }

std::optional<int> status_of_zombie(const ProcessId& process) {
  const auto stat = read_stat(process.pid);
  if (!stat || stat->state != 'Z' || stat->start != process.start) return std::nullopt;
  return stat->exit_status;
}

bool is_frozen(pid_t pid) {
  return std::ranges::any_of(split(read_proc(pid, "cgroup").value_or(""), '\n'), [](const std::string& line) {
    if (!line.starts_with("0::")) return false;
    const auto events = read_attribute(fmt::format("{}{}/cgroup.events", paths::cgroups, line.substr(3)));
    return events && events->find("frozen 1") != std::string::npos;
  });
}

bool is_same_process(const ProcessId& process, pid_t pid) {
  return process.pid == pid && process.pid_namespace == our_namespace("pid") && is_alive(process);
}

std::optional<pid_t> parent_pid(pid_t pid) {
  if (pid == getpid()) return getppid();
  const auto stat = read_stat(pid);
  if (!stat) return std::nullopt;
  return stat->parent;
}

std::vector<pid_t> lineage(pid_t pid) {
  std::vector<pid_t> pids;
  for (; pid > 0 && !contains(pids, pid); pid = parent_pid(pid).value_or(0)) pids.push_back(pid);
  return pids;
}

std::optional<std::string> read_proc(pid_t pid, std::string_view name) {
  return read_attribute(fmt::format("/proc/{}/{}", pid, name));
}

Strings command_line(pid_t pid) { return split(read_proc(pid, "cmdline").value_or(""), '\0'); }

std::string option_value(const Strings& arguments, std::initializer_list<std::string_view> names) {
  for (std::size_t index = 1; index < arguments.size(); ++index) {
    for (const std::string_view name : names) {
      if (arguments[index] == name && index + 1 < arguments.size()) return arguments[index + 1];
      if (arguments[index].starts_with(name) && arguments[index][name.size()] == '=') {
        return arguments[index].substr(name.size() + 1);
      }
    }
  }
  return "";
}

Fd descriptor_of(pid_t pid, int number) { return Fd(syscall(SYS_pidfd_getfd, open_pidfd(pid).get(), number, 0)); }

std::string variable_of(pid_t pid, std::string_view name) {
  for (const auto& entry : split(read_proc(pid, "environ").value_or(""), '\0')) {
    if (entry.starts_with(name) && entry[name.size()] == '=') return entry.substr(name.size() + 1);
  }
  return "";
}

std::string folder_with_files(pid_t pid) {
  std::string own = fmt::format("/proc/{}", pid);
  if (!read_stat(pid).value_or(Stat{}).exiting) return own;
  for (const auto& thread : list_directory(own + "/task")) {
    const auto stat = read_stat(pid, fmt::format("task/{}/stat", thread));
    if (stat && !stat->exiting) return fmt::format("{}/task/{}", own, thread);
  }
  return own;
}

std::string fdinfo_of(pid_t pid, const std::string& number) {
  if (auto text = read_proc(pid, "fdinfo/" + number)) return std::move(*text);
  return read_attribute(fmt::format("{}/fdinfo/{}", folder_with_files(pid), number)).value_or("");
}

std::optional<bool> has_descriptor(pid_t pid, const Strings& files) {
  const std::string path = folder_with_files(pid) + "/fd";
  const Fd directory(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!directory) return std::nullopt;
  for (const auto& number : list_directory(path)) {
    std::array<char, 64> target{};
    if (readlinkat(directory.get(), number.c_str(), target.data(), target.size() - 1) < 0 && errno == EACCES)
      return std::nullopt;
    if (contains(files, target.data())) return true;
  }
  return false;
}

std::optional<bool> has_open(pid_t pid, const Strings& files) {
  if (const auto has_one = has_descriptor(pid, files); has_one != false) return has_one;
  const auto maps = read_attribute(folder_with_files(pid) + "/maps");
  if (!maps) return std::nullopt;
  return std::ranges::any_of(files, [&](const std::string& file) {
    return maps->ends_with(file) || maps->find(file + "\n") != std::string::npos;
  });
}

bool lists_cgroup(std::string_view cgroups, std::string_view cgroup) {
  // A user may name a cgroup of their own "0::", so only the start of a line counts. No name can have a newline.
  return !cgroup.empty() && fmt::format("\n{}/", cgroups).find(fmt::format("\n0::{}/", cgroup)) != std::string::npos;
}

bool is_in_cgroup(pid_t pid, const std::string& cgroup) {
  return !cgroup.empty() && lists_cgroup(read_proc(pid, "cgroup").value_or(""), cgroup);
}

bool is_populated(const std::string& cgroup) {
  return !cgroup.empty() &&
         read_attribute(paths::cgroups + cgroup + "/cgroup.events").value_or("").starts_with("populated 1");
}

const std::string& boot_id() {
  static const std::string id = read_attribute("/proc/sys/kernel/random/boot_id").value_or("");
  return id;
}

std::uint64_t our_namespace(std::string_view name) {
  static std::map<std::string, std::uint64_t> known;
  // A process may enter another user namespace, where it has another user id. So that namespace is cached by user id.
  const auto [id, is_new] = known.try_emplace(name == "user" ? std::to_string(geteuid()) : std::string(name));
  if (is_new) id->second = version_of(fmt::format("/proc/self/ns/{}", name).c_str()).inode;
  return id->second;
}

}  // namespace gpuslot
