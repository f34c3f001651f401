#include "sys/child.hpp"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

#include "sys/clock.hpp"
#include "sys/error.hpp"
#include "sys/file.hpp"
#include "sys/process.hpp"
#include "sys/warn.hpp"

namespace gpuslot {

Child::Child(const std::function<int()>& body) : pid_(check(fork(), "fork")) {
  if (pid_ == 0) {
    _exit(report_errors([&] {
      setsid();
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) dup2(pipe_.writer.get(), stream);
      dup2(open("/dev/null", O_RDONLY), STDIN_FILENO);
      close_range(STDERR_FILENO + 1, ~0U, 0);  // one that hangs must keep no lock and no pipe of ours open
      return body();
    }));
  }
  check(fcntl(pipe_.reader.get(), F_SETFL, O_NONBLOCK), "fcntl");
}

ChildResult Child::finish(Duration deadline) {
  ChildResult result;
  const Fd pidfd = open_pidfd(pid_);
  // What it has started may keep the pipe open, so the end of the output is no sign. Ours stays open too.
  std::array<pollfd, 2> entries{{{pidfd.get(), POLLIN, 0}, {pipe_.reader.get(), POLLIN, 0}}};
  std::array<char, 65536> buffer;
  do {
    poll(entries.data(), entries.size(), poll_timeout(deadline));
    const ssize_t length = read(entries[1].fd, buffer.data(), buffer.size());
    if (length > 0 && result.output.size() < mebibyte)
      result.output.append(buffer.data(), static_cast<std::size_t>(length));
  } while (entries[0].revents == 0 && uptime() < deadline);
  if (entries[0].revents != 0) {
    result.status = wait_for(pid_);
    return result;
  }
  kill(-pid_, SIGKILL);
  poll(entries.data(), 1, 1000);
  waitpid(pid_, nullptr, WNOHANG);
  return result;
}

}  // namespace gpuslot
