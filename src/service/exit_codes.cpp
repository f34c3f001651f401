#include "service/exit_codes.hpp"

#include <grp.h>
#include <linux/openat2.h>
#include <poll.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>

#include "sys/clock.hpp"
#include "sys/command.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/process.hpp"

namespace gpuslot {
namespace {

/// Opens files in a process's mount namespace with its user's rights. The user controls the process's arguments, so a
/// path among them must not be opened with root's rights.
class FilesOfProcess {
 public:
  FilesOfProcess(pid_t pid, uid_t user) : root_(open(fmt::format("/proc/{}/root", pid).c_str(), O_PATH | O_CLOEXEC)) {
    constexpr gid_t nogroup = 65534;
    if (user == 0) return;
    check(setgroups(0, nullptr), "setgroups");
    setfsgid(nogroup);
    setfsuid(user);
  }
  FilesOfProcess(const FilesOfProcess&) = delete;
  FilesOfProcess& operator=(const FilesOfProcess&) = delete;
  ~FilesOfProcess() {
    setfsuid(0);
    setfsgid(0);
  }

  /// Opens the path with O_PATH only, because it could name a device.
  [[nodiscard]] Fd find(const std::string& path) const {
    const open_how how{.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    return Fd(syscall(SYS_openat2, root_.get(), path.c_str(), &how, sizeof how));
  }

 private:
  Fd root_;
};

/// Finds out from a container's conmon how the container ended. conmon writes the exit code to a file, which podman
/// removes some milliseconds later.
HolderExit ask_conmon(const Lease& lease, const ProcessId& conmon) {
  const Strings words = command_line(conmon.pid);
  const std::string directory = option_value(words, {"--exit-dir"});
  if (directory.empty() || !is_surely_alive(conmon)) return {};
  const FilesOfProcess files(conmon.pid, lease.holder.uid);
  // The runtime writes this file when it has made the container.
  const std::string pid_file = option_value(words, {"-p"});
  if (!pid_file.empty() && !files.find(pid_file) && files.find(dirname(pid_file))) return {.never_ran = true};
  if (lease.is_testbed) return {};
  const Duration deadline = uptime() + std::chrono::seconds(1);
  bool is_last = false;
  while (!is_last) {
    is_last = uptime() >= deadline || !is_alive(conmon);
    const Fd file = files.find(fmt::format("{}/{}", directory, lease.holder.container));
    if (file && S_ISREG(stat_of(file).st_mode))
      return {parse_number<std::uint8_t>(read_attribute(path_of(file)).value_or(""))};
    poll(nullptr, 0, 1);
  }
  return {};
}

}  // namespace

HolderExit find_exit(const Lease& lease) {
  const Processes& processes = lease.holder.processes;
  if (!lease.is_run()) return processes.reaper ? ask_conmon(lease, *processes.reaper) : HolderExit{};
  // The command is still a zombie if its parent is stopped. Either the user has stopped `run`, or the upgrade has
  // stopped release 0.4's monitor so that the status can be read here.
  const auto status = status_of_zombie(processes.main);
  const auto monitor = processes.reaper ? process_of_user(*processes.reaper, lease.holder.uid) : std::nullopt;
  if (monitor) monitor->signal(SIGCONT);
  return {status ? std::optional(exit_code_in(*status)) : std::nullopt};
}

std::optional<ProcessId> conmon_above(pid_t process, uid_t owner) {
  pid_t pid = process;
  for (int generation = 0; generation < 2; ++generation) {
    pid = parent_pid(pid).value_or(0);
    if (read_proc(pid, "comm") != "conmon") continue;
    const auto id = attempt("find a container's conmon", [&] { return identify(pid); });
    if (id && process_of_user(*id, owner)) return id;
  }
  return std::nullopt;
}

}  // namespace gpuslot
