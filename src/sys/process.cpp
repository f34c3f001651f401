#include "sys/process.hpp"

#include <poll.h>
#include <pwd.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include <array>
#include <cerrno>
#include <cstdio>

#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/lists.hpp"

namespace gpuslot {
namespace {

struct Stat {
  char state;
  pid_t parent;
  std::uint64_t start;
};

std::optional<Stat> read_stat(pid_t pid) {
  const std::string text = read_proc(pid, "stat").value_or("");
  const std::size_t name_end = text.rfind(") ");  // the name may hold anything
  if (name_end == std::string::npos) return std::nullopt;
  const Strings fields = split(std::string_view(text).substr(name_end + 2), ' ');
  if (fields.size() < 20) return std::nullopt;
  return Stat{fields[0][0], parse_number<pid_t>(fields[1]).value_or(0),
              parse_number<std::uint64_t>(fields[19]).value_or(0)};
}

std::uint64_t namespace_id(const char* path) {
  struct stat status {};
  return stat(path, &status) == 0 ? status.st_ino : 0;
}

std::uint64_t our_pid_namespace() {
  static const std::uint64_t id = namespace_id("/proc/self/ns/pid");
  return id;
}

std::uint64_t our_time_namespace() {
  static const std::uint64_t id = namespace_id("/proc/self/ns/time");
  return id;
}

std::uint64_t pidfs_id(const Fd& pidfd) {
  constexpr long pidfs_magic = 0x50494446;
  struct statfs filesystem {};
  return fstatfs(pidfd.get(), &filesystem) == 0 && filesystem.f_type == pidfs_magic ? stat_of(pidfd).st_ino : 0;
}

/// A pidfd is readable once every thread has ended, which the state Z in /proc does not prove.
bool has_ended(const Fd& pidfd) {
  pollfd entry{pidfd.get(), POLLIN, 0};
  return poll(&entry, 1, 0) > 0;
}

bool in_first_user_namespace() {
  constexpr std::uint64_t initial_id = 0xEFFFFFFD;  // PROC_USER_INIT_INO
  static const bool first = namespace_id("/proc/self/ns/user") == initial_id;
  return first;
}

}  // namespace

std::string ProcessId::str() const {
  const std::array numbers{static_cast<std::uint64_t>(pid), pid_namespace, start, time_namespace, pidfs_id};
  return join(mapped(numbers, [](std::uint64_t number) { return std::to_string(number); }), " ");
}

std::optional<ProcessId> ProcessId::parse(std::string_view text) {
  std::vector<std::uint64_t> numbers;
  for (const auto& word : split(text, ' ')) {
    const auto number = parse_number<std::uint64_t>(word);
    if (!number) return std::nullopt;
    numbers.push_back(*number);
  }
  if (numbers.size() != 5 || numbers[0] == 0 || !std::in_range<pid_t>(numbers[0])) return std::nullopt;
  return ProcessId{static_cast<pid_t>(numbers[0]), numbers[1], numbers[2], numbers[3], numbers[4]};
}

Fd open_pidfd(pid_t pid) { return Fd(syscall(SYS_pidfd_open, pid, 0)); }

ProcessId identify(pid_t pid) {
  const Fd pidfd = open_pidfd(pid);
  if (!pidfd) fail_errno("find process " + std::to_string(pid));
  const auto stat = read_stat(pid);
  if (has_ended(pidfd)) throw Error("process " + std::to_string(pid) + " has ended");
  return {pid, our_pid_namespace(), stat ? stat->start : 0, our_time_namespace(), pidfs_id(pidfd)};
}

ProcessId with_pid_alone(pid_t pid) { return {pid, our_pid_namespace()}; }

Liveness look_at(const ProcessId& process) {
  if (process.pid_namespace != our_pid_namespace()) return {};
  Fd pidfd = open_pidfd(process.pid);
  if (!pidfd) {
    // EINVAL, or ENOENT on newer kernels: the number now belongs to a thread, so not to the process.
    return {.alive = errno != ESRCH && errno != EINVAL && errno != ENOENT};
  }
  const std::uint64_t id = pidfs_id(pidfd);
  if (has_ended(pidfd) || (id != 0 && process.pidfs_id != 0 && id != process.pidfs_id)) return {.alive = false};
  const auto stat = read_stat(process.pid);
  if (stat && process.start != 0 && process.time_namespace == our_time_namespace() && stat->start != process.start) {
    return {.alive = false};
  }
  return {.stopped = stat && stat->state == 'T', .pidfd = std::move(pidfd)};
}

bool is_same_process(const ProcessId& process, pid_t pid) {
  return process.pid == pid && process.pid_namespace == our_pid_namespace() && look_at(process).alive;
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
  return read_attribute(("/proc/" + std::to_string(pid) + "/").append(name));
}

Strings command_line(pid_t pid) { return split(read_proc(pid, "cmdline").value_or(""), '\0'); }

std::string variable_of(pid_t pid, std::string_view name) {
  for (const auto& entry : split(read_proc(pid, "environ").value_or(""), '\0')) {
    if (entry.starts_with(name) && entry[name.size()] == '=') return entry.substr(name.size() + 1);
  }
  return "";
}

const std::string& boot_id() {
  static const std::string id = read_attribute("/proc/sys/kernel/random/boot_id").value_or("");
  return id;
}

uid_t host_uid() {
  const uid_t uid = geteuid();
  if (in_first_user_namespace()) return uid;
  for (const auto& line : split(read_attribute("/proc/self/uid_map").value_or(""), '\n')) {
    Strings words = split(line, ' ');
    std::erase(words, "");
    const auto range = mapped(words, [](const auto& word) { return parse_number<uid_t>(word).value_or(0); });
    if (range.size() == 3 && uid >= range[0] && uid - range[0] < range[2]) return range[1] + (uid - range[0]);
  }
  return uid;
}

bool is_real_root() { return geteuid() == 0 && in_first_user_namespace(); }

std::string user_name(uid_t uid) {
  // Not getpwuid: the hook is linked statically, and so cannot load the name service's modules.
  std::string name = std::to_string(uid);
  if (FILE* file = std::fopen("/etc/passwd", "re")) {
    const passwd* entry = fgetpwent(file);
    while (entry != nullptr && entry->pw_uid != uid) entry = fgetpwent(file);
    if (entry != nullptr) name = entry->pw_name;
    std::fclose(file);
  }
  return name;
}

}  // namespace gpuslot
