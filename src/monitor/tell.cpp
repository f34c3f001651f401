#include "monitor/tell.hpp"

#include <grp.h>
#include <poll.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "confine/processes.hpp"
#include "sys/channel.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/users.hpp"

namespace gpuslot {
namespace {

/// A copy of the descriptor can do no more than the holder can.
Fd stderr_of_holder(const Process& process) {
  Fd copy(syscall(SYS_pidfd_getfd, process.pidfd.get(), STDERR_FILENO, 0));
  if (copy || geteuid() == 0) return copy;
  // Yama allows that only for descendants. The link's mode says what the file was opened for.
  const std::string path = fmt::format("/proc/{}/fd/2", process.pid);
  struct stat link {};
  if (lstat(path.c_str(), &link) < 0 || (link.st_mode & S_IWUSR) == 0) return {};
  return Fd(open(path.c_str(), O_WRONLY | O_APPEND | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
}

int write_to_stderr_of(const Process& process, const std::string& line) {
  const Fd file = stderr_of_holder(process);
  // Some files, as in /proc, go by the rights of whoever writes.
  constexpr uid_t nobody = 65534;
  if (is_real_root() &&
      (setgroups(0, nullptr) < 0 || setresgid(nobody, nobody, nobody) < 0 || setresuid(nobody, nobody, nobody) < 0))
    return 1;
  pollfd entry{file.get(), POLLOUT, 0};
  return poll(&entry, 1, 0) > 0 && write(file.get(), line.data(), line.size()) > 0 ? 0 : 1;
}

}  // namespace

// In a child, since the holder decides what the file is, and even closing one can hang.
void tell_holder(const Lease& lease, const std::string& message) {
  attempt([&] {
    ProcessSet found(Scope::leftovers);
    found.add(lease);
    if (found.processes.empty()) return;
    const Forked child = fork_child([&](const Channel& /*parent*/) {
      setsid();  // a terminal may stop those of its session that write from the background
      return write_to_stderr_of(found.processes.front(), fmt::format("gpuslot: {}\n", printable(message)));
    });
    const Process writer{child.pid, open_pidfd(child.pid)};
    pollfd entry{writer.pidfd.get(), POLLIN, 0};
    if (poll(&entry, 1, 500) <= 0) writer.signal(SIGKILL);
    waitpid(child.pid, nullptr, WNOHANG);
  });
}

}  // namespace gpuslot
