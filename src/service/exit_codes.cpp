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

/// The files of a process, as its user would open them in its own mount namespace. Its arguments are that user's word,
/// so root's rights must not apply to a path among them.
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

  /// It opens nothing for reading, since that could be a device.
  [[nodiscard]] Fd find(const std::string& path) const {
    const open_how how{.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    return Fd(syscall(SYS_openat2, root_.get(), path.c_str(), &how, sizeof how));
  }

 private:
  Fd root_;
};

/// conmon writes the code to a file, which podman removes again some milliseconds later.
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
  for (bool is_last = false; !is_last; poll(nullptr, 0, 1)) {
    is_last = uptime() >= deadline || !is_alive(conmon);
    const Fd file = files.find(fmt::format("{}/{}", directory, lease.holder.container));
    if (file && S_ISREG(stat_of(file).st_mode))
      return {parse_number<std::uint8_t>(read_attribute(path_of(file)).value_or(""))};
  }
  return {};
}

}  // namespace

HolderExit find_exit(const Lease& lease) {
  const Processes& processes = lease.holder.processes;
  if (!lease.is_run()) return processes.reaper ? ask_conmon(lease, *processes.reaper) : HolderExit{};
  // Its parent is stopped: a `run` by its user, or release 0.4's monitor by the upgrade, for just this purpose.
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
