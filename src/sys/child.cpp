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

namespace gpuslot {

Child::Child(const std::function<int(const Channel&)>& body)
    : child_(fork_child([&](const Channel& parent) {
        setsid();
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        parent.keep_only_this(pipe_.writer.get());
        return body(parent);
      })) {
  check(fcntl(pipe_.reader.get(), F_SETFL, O_NONBLOCK), "fcntl");
}

ChildResult Child::finish(Duration deadline) {
  ChildResult result;
  const Fd pidfd = open_pidfd(child_.pid);
  // What it has started may keep the pipe open, so the end of the output is no sign. Ours stays open too.
  std::array<pollfd, 3> entries{
      {{pidfd.get(), POLLIN, 0}, {pipe_.reader.get(), POLLIN, 0}, {child_.channel.socket().get(), POLLIN, 0}}};
  std::array<char, 65536> buffer;
  do {
    poll(entries.data(), entries.size(), poll_timeout(deadline));
    const ssize_t length = read(entries[1].fd, buffer.data(), buffer.size());
    if (length > 0 && result.output.size() < mebibyte)
      result.output.append(buffer.data(), static_cast<std::size_t>(length));
    try {
      const auto message = entries[2].revents != 0 ? child_.channel.receive() : std::nullopt;
      if (message) result.messages.push_back(*message);
      if (!message && entries[2].revents != 0) entries[2].fd = -1;
    } catch (const Error& error) {
      result.error = error.what();
    }
  } while (entries[0].revents != 0 ? entries[2].revents != 0 : uptime() < deadline);
  if (entries[0].revents != 0) {
    result.status = wait_for(child_.pid);
    return result;
  }
  kill(-child_.pid, SIGKILL);
  poll(entries.data(), 1, 1000);
  waitpid(child_.pid, nullptr, WNOHANG);
  return result;
}

}  // namespace gpuslot
